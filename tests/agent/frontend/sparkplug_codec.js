// Eclipse Tahu's Sparkplug B codec. A line of hex is decoded to JSON, and a line of JSON is encoded to hex.
const codec = require("../../peers/node_modules/sparkplug-payload").get("spBv1.0");

const plain = (_, value) => (value?.toNumber ? value.toNumber() : value);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  if (line.startsWith("{")) console.log(Buffer.from(codec.encodePayload(JSON.parse(line))).toString("hex"));
  else console.log(JSON.stringify(codec.decodePayload(Buffer.from(line, "hex")), plain));
});
