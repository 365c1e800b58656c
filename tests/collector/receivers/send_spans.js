// Sends one small trace with the OpenTelemetry JavaScript SDK, through each exporter named on the command line.
const { context, trace, SpanStatusCode } = require("@opentelemetry/api");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

const spanProcessors = JSON.parse(process.argv[2]).map(([kind, options]) => {
  const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${kind}`);
  return new BatchSpanProcessor(new OTLPTraceExporter({ timeoutMillis: 120000, ...options }), {
    exportTimeoutMillis: 120000,
  });
});
const provider = new BasicTracerProvider({
  resource: resourceFromAttributes({ "service.name": "js-agent" }),
  spanProcessors,
});
const tracer = provider.getTracer("js-test");

const root = tracer.startSpan("invoke_agent");
const attributes = { text: "é😀", halved: "😀".slice(0, 1), count: 3, ratio: 0.5, no: false, list: ["a", "b"] };
const links = [{ context: root.spanContext() }];
const child = tracer.startSpan("execute_tool", { attributes, links }, trace.setSpan(context.active(), root));
child.recordException(new TypeError("boom"));
child.setStatus({ code: SpanStatusCode.ERROR, message: "boom" });
child.end();
root.end();
provider.shutdown().then(() => console.log(JSON.stringify(root.spanContext())));
