// A PLC on node-opcua, with the faults that plants show. It reads one JSON command a line and answers each.
// It runs the PLC's half of the handshake itself, so tests judge by what it applied.
const readline = require("node:readline");
const zlib = require("node:zlib");
const reply = process.stdout.write.bind(process.stdout);
console.log = console.warn = console.error;
const ua = require("node-opcua");
const { OpaqueStructure } = require("node-opcua-extension-object");

let server, settings, namespace, pending;
let tags = {}, faults, counts, late;

function reset() {
  [faults, counts, late] = [{}, { writes: 0, decoyWrites: 0, stamped: 0, sessions: 0, logins: 0 }, []];
}
reset();

const record = ua.MonitoredItem.prototype.recordValue;
ua.MonitoredItem.prototype.recordValue = function (...values) {
  if (faults.mute && this.greeted) return false; // a new subscription still gets its first value
  this.greeted = true;
  return record.apply(this, values);
};

function variant({ type, value, dimensions, fields }) {
  if (fields) { // the test has packed the bytes, in hex
    const opaque = new OpaqueStructure(new ua.NodeId(ua.NodeId.NodeIdType.NUMERIC, 7, 2), Buffer.from(value, "hex"));
    opaque.constructor = function () { return opaque; }; // a copy by node-opcua would lose the bytes
    return new ua.Variant({ dataType: "ExtensionObject", value: opaque });
  }
  if (dimensions) return new ua.Variant({ dataType: type, arrayType: "Matrix", dimensions, value });
  const array = Array.isArray(value);
  const real = (v) => (type === "Float" || type === "Double" ? Number(v) : v); // "NaN" comes as text
  return new ua.Variant({
    dataType: ua.DataType[type],
    arrayType: array ? ua.VariantArrayType.Array : ua.VariantArrayType.Scalar,
    value: array ? value.map(real) : type === "ByteString" ? Buffer.from(value, "latin1") : real(value),
  });
}

function structureType(space, browseName, fields) {
  const partialDefinition = fields.map(([name, type, valueRank = -1]) => ({
    name, valueRank, dataType: Array.isArray(type) ? structureType(space, browseName + name, type) : ua.resolveNodeId(type),
  }));
  const type = space.createDataType({ browseName, isAbstract: false, subtypeOf: "Structure", partialDefinition });
  return type.nodeId;
}

function addTag(space, name, decoy) {
  const tag = tags[name];
  const read = () => {
    for (const began = performance.now(); performance.now() - began < faults.readMs; ); // a slow CPU
    if (faults.onRead?.after === name) delete faults.onRead.after;
    if (faults.onRead?.tag === name && !faults.onRead.after) {
      const { next } = faults.onRead;
      delete faults.onRead;
      raise(next);
    }
    const now = new Date(Date.now() + (settings.clockOffsetMs ?? 0));
    const statusCode = ua.StatusCodes[tags[name].status ?? "Good"];
    return new ua.DataValue({ value: variant(tags[name]), statusCode, sourceTimestamp: now, serverTimestamp: now });
  };
  const write = ({ value }, done) => {
    const land = () => {
      tags[name].value = ArrayBuffer.isView(value.value) ? Array.from(value.value) : value.value;
      scan();
    };
    counts[decoy ? "decoyWrites" : "writes"]++;
    if (tags[name].refused) return done(null, ua.StatusCodes.BadDeviceFailure);
    if (settings.wantsTimestamps && !faults.stamped) return done(null, ua.StatusCodes.BadWriteNotSupported);
    if (faults.cutOnWrite === name) { // the reply is lost, and with `loseWrite` the rest of this call too
      delete faults.cutOnWrite;
      for (const channel of server.getChannels()) channel.abruptlyInterrupt();
      faults.losingIn = faults.loseWrite && counts.sessions;
    }
    if (faults.losingIn === counts.sessions) return done(null, ua.StatusCodes.BadDeviceFailure);
    if (faults.refuseWrite === name) {
      delete faults.refuseWrite;
      return done(null, ua.StatusCodes.BadDeviceFailure);
    }
    if (faults.lateWrite === name) { // no reply, and it lands in the middle of the next answer
      delete faults.lateWrite;
      return void late.push(land);
    }
    if (name === "RspSeq") late.splice(0).forEach((landLate) => landLate());
    if (!decoy) land();
    done(null, ua.StatusCodes.Good);
  };
  const node = space.addVariable({
    organizedBy: server.engine.addressSpace.rootFolder.objects,
    nodeId: `s=${name}`, browseName: name, minimumSamplingInterval: 1,
    dataType: tag.fields ? structureType(space, `${name}Type`, tag.fields) : tag.anyType ? "BaseDataType" : tag.type,
    valueRank: tag.dimensions?.length ?? (tag.anyType ? -2 : Array.isArray(tag.value) ? 1 : -1),
    accessLevel: tag.readOnly ? 1 : 3, userAccessLevel: tag.readOnly ? 1 : 3,
    value: { timestamped_get: read, timestamped_set: write },
  });
  if (tag.unit) {
    const value = server.engine.addressSpace.constructExtensionObject(
      server.engine.addressSpace.findDataType("EUInformation"), { displayName: { text: tag.unit } });
    space.addVariable({
      propertyOf: node, browseName: new ua.QualifiedName({ name: "EngineeringUnits" }), dataType: "EUInformation",
      value: new ua.Variant({ dataType: "ExtensionObject", value }),
    });
  }
}

const get = (name) => tags[name]?.value;
function set(values) {
  for (const [name, value] of Object.entries(values)) if (tags[name]) tags[name].value = value;
}

function checksum(sequence, valid, coil, values) {
  const head = Buffer.alloc(5);
  head.writeUInt32LE(sequence >>> 0);
  head[4] = valid;
  const body = Buffer.from(new Float32Array(valid ? values : []).buffer);
  return zlib.crc32(Buffer.concat([head, Buffer.from(coil), body])) & 0x7fffffff;
}

function raise({ sequence, coil, inputs }) {
  set({ Valid: false, RspSeq: 0, Begin: sequence });
  set({ ...inputs, CoilId: coil, ReqSeq: sequence });
}

// Runs after every single write, which is the worst interleaving that a scan could meet.
function scan() {
  if (!pending || get("RspSeq") !== get("ReqSeq")) return;
  const coil = String(get("CoilId")).split("\0")[0];
  const values = [get("Setpoint")].flat();
  const whole = get("CoilIdEcho") === coil &&
    (!settings.checksum || get("Checksum") === checksum(get("ReqSeq"), get("Valid"), coil, values));
  settle(!faults.refuseAnswers && get("Valid") && whole && values.every(Number.isFinite), true);
}

function settle(applied, answered) {
  const { resolve, timer, began } = pending;
  pending = null;
  clearTimeout(timer);
  set({ AckAccepted: applied, AckSeq: get("ReqSeq") });
  resolve({
    answered, applied: applied ? get("Setpoint") : null, setpoint: get("Setpoint"), coil: get("CoilId"),
    sequence: get("ReqSeq"), source: get("Source"), reason: get("Reason"), ms: performance.now() - began,
  });
}

const commands = {
  async start(given) {
    settings = given;
    tags = given.tags;
    pending = null;
    ua.MonitoredItem.minimumSamplingInterval = ua.Subscription.minimumPublishingInterval = given.intervalMs ?? 10;
    const manager = new ua.OPCUACertificateManager({
      rootFolder: given.pki, automaticallyAcceptUnknownCertificate: !given.strictClients,
    });
    server = new ua.OPCUAServer({
      port: given.port, host: "127.0.0.1", hostname: "127.0.0.1", serverCertificateManager: manager,
      certificateFile: given.certificate, privateKeyFile: given.key,
      userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: `${given.pki}/users` }),
      securityModes: given.modes.map((mode) => ua.MessageSecurityMode[mode]),
      securityPolicies: (given.policies ?? ["None", "Basic256Sha256"]).map((name) => ua.SecurityPolicy[name]),
      allowAnonymous: !given.user, maxConnectionsPerEndpoint: 50, defaultSecureTokenLifetime: given.tokenMs,
      userManager: {
        isValidUser: (name, password) => ++counts.logins && name === given.user && password === given.password,
        getUserRoles: () => ua.makeRoles([ua.WellKnownRoles.AuthenticatedUser]),
      },
      serverCapabilities: {
        maxSessions: given.maxSessions ?? 50, minSupportedSampleRate: 1, operationLimits: given.limits ?? {},
      },
    });
    await server.initialize();
    const space = server.engine.addressSpace;
    if (given.shifted) { // another program's tags now sit at the old addresses
      const decoys = space.registerNamespace("urn:plant:other");
      for (const name in tags) addTag(decoys, name, true);
    }
    namespace = space.registerNamespace("urn:plant:plc");
    for (const name in tags) if (!given.absent?.includes(name)) addTag(namespace, name);
    if (given.oddType) {
      const type = namespace.createDataType({ browseName: "Odd", isAbstract: false, subtypeOf: "Structure" });
      namespace.addVariable({ organizedBy: space.rootFolder.objects, browseName: "OddValue", dataType: type });
    }
    let busy = Promise.resolve(); // a slow PLC works on one read or write at a time
    for (const service of ["_on_ReadRequest", "_on_WriteRequest"]) {
      const serve = server[service].bind(server);
      server[service] = (...call) => {
        if (!faults.callMs) return serve(...call);
        busy = busy.then(() => new Promise((done) => setTimeout(done, faults.callMs))).then(() => serve(...call));
      };
    }
    server.on("create_session", () => counts.sessions++);
    server.on("request", (request) => {
      for (const item of request.nodesToWrite ?? []) { // as an S7-1500 does
        faults.stamped = Boolean(item.value.sourceTimestamp);
        if (!given.takesTimestamps && !given.wantsTimestamps && (item.value.sourceTimestamp || item.value.serverTimestamp)) {
          counts.stamped++;
          item.attributeId = ua.AttributeIds.NodeClass;
        }
      }
    });
    await server.start();
  },
  stop: () => server.shutdown(0),
  reset,
  set,
  get: ({ names }) => Object.fromEntries(names.map((name) => [name, get(name)])),
  change: ({ name, ...fields }) => void Object.assign(tags[name], fields),
  remove: ({ name }) => namespace.deleteNode(namespace.findNode(`s=${name}`)),
  add: ({ name }) => addTag(namespace, name),
  fault: (given) => void Object.assign(faults, given),
  counts: () => ({ ...counts, open: server.currentSessionCount, subscriptions: server.currentSubscriptionCount }),
  ask: (request) => new Promise((resolve) => {
    pending = { resolve, began: performance.now(), timer: setTimeout(() => settle(false, false), request.waitMs) };
    raise(request);
    if (request.next) setTimeout(() => pending?.resolve === resolve && raise(request.next), request.next.afterMs);
  }),
};

setInterval(() => faults.halted || set({ PlcBeat: (get("PlcBeat") + 1) % 1000 }), 500);
const lines = readline.createInterface({ input: process.stdin });
lines.on("close", () => process.exit());
lines.on("line", async (line) => {
  const [name, given] = JSON.parse(line);
  const spell = (_, value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value);
  try {
    reply(JSON.stringify({ result: (await commands[name](given)) ?? null }, spell) + "\n");
  } catch (error) {
    reply(JSON.stringify({ error: error.stack }) + "\n");
  }
});
