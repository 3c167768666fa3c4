// node-opcua as an independent client of the agent's own server. It takes a command a line, and answers in JSON.
const { OPCUAClient, OPCUACertificateManager, UserTokenType, setWarningLogger } = require("../../peers/node_modules/node-opcua");

const [folder] = process.argv.slice(2);
const print = console.log;
console.log = () => {};
setWarningLogger(() => {});
const clientCertificateManager = new OPCUACertificateManager({ rootFolder: folder, automaticallyAcceptUnknownCertificate: true });

async function visit({ url, securityPolicy, userName, password }) {
  const client = OPCUAClient.create({
    securityMode: "SignAndEncrypt", securityPolicy, clientCertificateManager,
    endpointMustExist: false, connectionStrategy: { maxRetry: 0 },
  });
  try {
    await client.connect(url);
    const session = await client.createSession(userName ? { type: UserTokenType.UserName, userName, password } : undefined);
    const browsed = await session.browse("ns=2;s=Millside");
    const unit = await session.read({ nodeId: "ns=2;s=Answer.Setpoint.EngineeringUnits" });
    const subscription = await session.createSubscription2({ requestedPublishingInterval: 1, publishingEnabled: true });
    const item = await subscription.monitor({ nodeId: "ns=2;s=Status.Health", attributeId: 13 }, { queueSize: 1 }, 2);
    const health = await new Promise((resolve) => item.once("changed", resolve));
    const called = await session.call({
      objectId: "ns=2;s=Fallback", methodId: "ns=2;s=Fallback.Switch",
      inputArguments: [{ dataType: "Boolean", value: true }, { dataType: "String", value: "from node" }],
    });
    await session.close();
    return {
      folders: browsed.references.map((reference) => reference.browseName.name),
      unit: unit.value.value.displayName.text, health: health.value.value, called: called.statusCode.name,
    };
  } catch (error) {
    return { error: error.message };
  } finally {
    await client.disconnect();
  }
}

(async () => {
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    print(JSON.stringify(await visit(JSON.parse(line))));
  }
  process.exit();
})();
