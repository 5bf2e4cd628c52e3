/** A shared server's real surroundings, for `THROUGHLINE_TEST_PROXY=nginx`: nginx with TLS, and PostgreSQL. */

import { expect } from "@playwright/test";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import path from "node:path";

/** Creates an empty database on the server that `scripts/with-postgres` started, and returns its URL. */
export function newDatabase(): string {
  const [url, name] = [process.env.THROUGHLINE_TEST_POSTGRES, `test_${randomBytes(8).toString("hex")}`];
  if (!url) throw new Error("THROUGHLINE_TEST_POSTGRES is not set; run the tests under scripts/with-postgres");
  execFileSync("psql", ["-qc", `CREATE DATABASE ${name}`, url.replace("DATABASE", "postgres")]);
  return url.replace("DATABASE", name);
}

export class TlsProxy {
  private readonly folder = mkdtempSync(path.join(tmpdir(), "throughline-proxy-"));
  private nginx?: ChildProcess;

  private constructor(readonly address: string) {}

  /** Chooses the proxy's address, which the server must know before it starts. */
  static async plan(): Promise<TlsProxy> {
    const listener = createServer().listen(0, "127.0.0.1");
    await once(listener, "listening");
    const { port } = listener.address() as AddressInfo;
    await once(listener.close(), "close");
    return new TlsProxy(`https://127.0.0.1:${port}`);
  }

  async start(upstream: string): Promise<void> {
    const certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem";
    execFileSync("openssl", certificate.split(" "), { cwd: this.folder, stdio: "ignore" });
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
    const settings = `daemon off; pid nginx.pid; user ${userInfo().username}; events {}
      http {
        access_log off; ${temporary.join(" ")}
        server {
          listen ${new URL(this.address).host} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
          client_max_body_size 256m;
          location / { proxy_pass ${upstream}; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }
        }
      }`;
    writeFileSync(path.join(this.folder, "nginx.conf"), settings);
    this.nginx = spawn("nginx", ["-p", this.folder, "-c", "nginx.conf", "-e", "stderr"], { stdio: "inherit" });
    // nginx writes this file once it is listening.
    await expect.poll(() => existsSync(path.join(this.folder, "nginx.pid"))).toBe(true);
  }

  async stop(): Promise<void> {
    if (this.nginx?.kill()) await once(this.nginx, "exit");
    rmSync(this.folder, { recursive: true });
  }
}
