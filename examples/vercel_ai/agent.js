// An agent on the Vercel AI SDK, with nothing of faultside's in it: only OpenTelemetry, pointed at the server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { createOpenAI } from "@ai-sdk/openai";
import { OpenTelemetry } from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { UndiciInstrumentation } from "@opentelemetry/instrumentation-undici";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, tool } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "vercel-ai" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerTelemetry(new OpenTelemetry());
new UndiciInstrumentation().enable(); // Traces fetch, which shows the errors that a tool hides.

// The scripted model and the shop's API, which all the examples share.
const shopScript = fileURLToPath(new URL("../shop.py", import.meta.url));
const shopProcess = spawn("python3", [shopScript], { stdio: ["pipe", "pipe", "inherit"] });
const [line] = await once(createInterface(shopProcess.stdout), "line");
const shop = JSON.parse(line);

const model = createOpenAI({ baseURL: shop.url, apiKey: "unused" }).chat("scripted");
const inputSchema = z.object({ order_id: z.string() });
const tools = {
  get_order: tool({
    description: "Look an order up.",
    inputSchema,
    execute: async ({ order_id }) => {
      const response = await fetch(`${shop.url}/orders/${order_id}`);
      return response.ok ? response.json() : {}; // The bug: the model never hears of the error.
    },
  }),
  refund: tool({
    description: "Refund an order in full.",
    inputSchema,
    execute: async ({ order_id }) => ({ order_id, refunded: true }),
  }),
};

function support(prompt) {
  const telemetry = { functionId: "support" };
  return generateText({ model, system: shop.instructions, prompt, tools, stopWhen: stepCountIs(8), telemetry });
}

for (const [name, request] of Object.entries(shop.requests)) {
  await trace.getTracer("shop").startActiveSpan("request", async (span) => {
    console.log(`${name}: ${span.spanContext().traceId}`);
    await support(request).catch((error) => console.log(`  ${name} raised ${error.name}`));
    span.end();
  });
}
await provider.shutdown();
shopProcess.stdin.end();
