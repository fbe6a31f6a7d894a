// Parses the OpenRPC document on standard input, and prints the names of its methods.
import { text } from "node:stream/consumers";
import { parseOpenRPCDocument } from "@open-rpc/schema-utils-js";

const document = await parseOpenRPCDocument(JSON.parse(await text(process.stdin)));
console.log(JSON.stringify(document.methods.map((method) => method.name)));
