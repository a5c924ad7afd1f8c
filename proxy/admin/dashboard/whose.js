// Scopes in words.

/** A key is known only by the start of its hash. */
export function scopeName(scope) {
  const [kind, name] = scope.split(/:(.*)/s);
  if (kind === "team") return `team ${name}`;
  if (kind === "key") return `API key ${name.slice(0, 8)}`;
  return name ? `the scope ${name}` : "callers with no key";
}

export const owner = ({ scope, caller }) => (caller ? `${caller}, ${scopeName(scope)}` : scopeName(scope));
