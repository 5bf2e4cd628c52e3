/** An agent's transcript, and a judge for it, which the browser tests and the benchmarks share. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

/** A conversation in OpenAI's shape, with two messages for each call. The call `leak` shows a password. */
export function conversation(task: string, calls: number, leak = -1): object[] {
  const turns = Array.from({ length: calls }, (_, call) => [
    {
      role: "assistant",
      reasoning_content: `File ${call} may hold the fault. I should read it **before** I change anything.`,
      tool_calls: [{ id: `c${call}`, function: { name: "read", arguments: `{"path": "${call}.py"}` } }],
    },
    {
      role: "tool",
      tool_call_id: `c${call}`,
      content: call === leak ? "<b>password</b> = hunter2" : `total = total + ${call}\n`.repeat(40),
    },
  ]);
  return [{ role: "user", content: task }, ...turns.flat(), { role: "assistant", content: "I found no fault." }];
}

/** Starts a judge that says yes if a transcript has a password, and cites that passage. It counts what it reads. */
export async function startJudge() {
  const judge = { table: "", transcripts: 0, stop: () => void server.close() };
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      judge.transcripts += Number(body.includes("BEGIN TRANSCRIPT"));
      const cited = /\[(\d+)\] <b>password/.exec(body)?.[1];
      const verdict = { answer: cited ? "yes" : "no", evidence: cited ? [Number(cited)] : [], reason: "I read it." };
      response.end(
        JSON.stringify({ choices: [{ message: { content: JSON.stringify(verdict) }, finish_reason: "stop" }] }),
      );
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  judge.table = `{ url = "http://127.0.0.1:${(server.address() as AddressInfo).port}/v1", name = "judge" }`;
  return judge;
}
