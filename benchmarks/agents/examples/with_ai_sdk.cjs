// An agent on Vercel's AI SDK, with the tools of jobs.py in JavaScript's own formats.
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { dirname, join } = require("node:path");
const { openai } = require("@ai-sdk/openai");
const { generateText, stepCountIs, streamText } = require("ai");
const { z } = require("zod");

const now = () => new Date(Date.now() + process.env.DAYS_AHEAD * 86_400_000);
const took = () => `${Math.ceil(-Math.log(Math.random()) * 300)}ms`;
const folders = {};
const files = {};
const tool = (fields, execute) => ({
  inputSchema: z.object(Object.fromEntries(fields.map((name) => [name, z.string()]))),
  execute,
});

const tools = {
  start_job: tool(["name"], ({ name }) => {
    const id = randomUUID();
    folders[id] = fs.mkdtempSync(join(tmpdir(), "job-"));
    return `Started job ${id} for ${name} in ${folders[id]} at ${now().toISOString()}.`;
  }),
  write_file: tool(["path", "text"], ({ path, text }) => {
    if (!Object.values(folders).includes(dirname(path))) process.exit(1);
    fs.writeFileSync(path, text);
    return `Wrote ${text.length} bytes to ${path} in ${took()}.`;
  }),
  check_job: tool(["job_id"], ({ job_id }) => {
    const count = fs.readdirSync(folders[job_id]).length;
    const failed = Number(Object.keys(folders).length === 2 && Boolean(process.env.SERVICE_IS_DOWN));
    return `Checked ${count} file: ${3 - failed} passed, ${failed} failed, after ${took()}.`;
  }),
  finish_job: tool(["job_id"], ({ job_id }) => {
    const paths = fs.readdirSync(folders[job_id]).map((name) => join(folders[job_id], name));
    files[job_id] = paths.map((path) => [path, fs.readFileSync(path, "utf8")]);
    return `Finished job ${job_id}.`;
  }),
};

async function main() {
  const result = await (process.argv.includes("streamed") ? streamText : generateText)({
    model: openai.chat("acme/builder"),
    system: `You run build jobs. Today is ${now().toDateString()}.\nProject: ${process.cwd()}\nSession ${randomUUID()}`,
    prompt: "Build the parser, the lexer and the printer.",
    tools,
    stopWhen: stepCountIs(20),
    onError: () => process.exit(1),
  });
  console.log(JSON.stringify({ answer: await result.text, files }));
}

main();
