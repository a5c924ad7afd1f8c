// Shows how to point a client at a proxy that has had hardly any traffic.

import { byId, h, patch, replace } from "./dom.js";
import { copyableCode } from "./widgets.js";

const BASE_URL = new URL("api/v1", document.baseURI).href;

const SNIPPETS = {
  curl: (key) => `curl '${BASE_URL.replaceAll("'", "%27")}/chat/completions' \\
  -H "Authorization: Bearer $${key}" \\
  -H "Content-Type: application/json" \\
  -H "X-Runic-Intent: greet" \\
  -d '{"model": "openai/gpt-4o-mini",
       "messages": [{"role": "user", "content": "Say hello."}]}'`,
  Python: (key) => `import os
from openai import OpenAI

client = OpenAI(
    base_url="${BASE_URL}",
    api_key=os.environ["${key}"],
)
reply = client.chat.completions.create(
    model="openai/gpt-4o-mini",
    messages=[{"role": "user", "content": "Say hello."}],
    extra_headers={"X-Runic-Intent": "greet"},
)
print(reply.choices[0].message.content)`,
  JavaScript: (key) => `import OpenAI from "openai";

const client = new OpenAI({
  baseURL: "${BASE_URL}",
  apiKey: process.env.${key},
  defaultHeaders: { "X-Runic-Intent": "greet" },
});
const reply = await client.chat.completions.create({
  model: "openai/gpt-4o-mini",
  messages: [{ role: "user", content: "Say hello." }],
});
console.log(reply.choices[0].message.content);`,
};

let keyVariable;
let hasKey;

function chooseClient(chosen) {
  const choice = (client) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(client === chosen), click: () => chooseClient(client) },
      client,
    );
  patch(byId("clients"), Object.keys(SNIPPETS).map(choice));
  replace(byId("snippet"), copyableCode(SNIPPETS[chosen](keyVariable), "snippet"));
}

export function drawSnippet({ scope, caller }) {
  keyVariable = caller ? "ACCESS_TOKEN" : "OPENROUTER_API_KEY";
  hasKey = scope?.startsWith("key:");
  chooseClient("curl");
}

export function drawWelcome(hasOne, hasFailures) {
  const [title, waiting] = hasOne
    ? ["One request so far", "Send it again to see a hit"]
    : hasFailures
      ? ["No request has succeeded yet", "Requests arrive, and fail: see the causes above"]
      : ["No requests yet", "Waiting for the first request"];
  patch(byId("welcome-title"), title);
  patch(byId("waiting"), waiting);
  byId("idle-key").hidden = !hasKey || hasOne || hasFailures;
}
