// Reads the messages, items and blocks of the model APIs as passages. Prompts and answers share these shapes.

import { pretty, prettyText } from "./passage.js";

export const listOf = (value) => [value].flat().filter((item) => item !== null && item !== undefined);

export function toolCall(name, input) {
  return {
    label: `Tool call: ${name}`,
    code: typeof input === "string" ? prettyText(input) : pretty(input ?? {}),
  };
}

export function passagesOf(content, label) {
  return listOf(content).flatMap((part) => {
    if (typeof part === "string") return part ? [{ label, text: part }] : [];
    if (part.function) return [toolCall(part.function.name, part.function.arguments)];
    if (part.type === "tool_use" || part.type === "function_call")
      return [toolCall(part.name, part.input ?? part.arguments)];
    if (part.type === "thinking" || part.type === "reasoning")
      return passagesOf(part.thinking ?? part.summary, "Reasoning");
    if (part.type === "tool_result" || part.type === "function_call_output")
      return passagesOf(part.content ?? part.output, "Tool result");
    const inner = [part.text, part.content, part.refusal, part.tool_calls, part.images].flatMap(listOf);
    if (inner.length) return passagesOf(inner, label);
    return typeof part.type === "string" && part.type !== "message"
      ? [{ label, text: `[${part.type}]` }]
      : [];
  });
}
