import hashlib
import json
import random
import shutil
import struct
import subprocess

import pytest

from proxy.decision.signature import canonical, sign
from proxy.dialects.request_body import parse_object

NODE = r"""
const sorted = v => Array.isArray(v) ? v.map(sorted) : v && typeof v === "object"
  ? Object.fromEntries(Object.keys(v).sort().map(k => [k, sorted(v[k])])) : v;
for (const line of require("fs").readFileSync(0, "utf8").split("\n")) {
  const {intent, params} = JSON.parse(line);
  const text = JSON.stringify({intent, params: sorted(params)});
  console.log(require("crypto").createHash("sha256").update(text).digest("hex"));
}"""


@pytest.mark.parametrize(
    ("sent", "written"),
    [
        (
            '{"b": [2, 1, {"z": null, "y": true}], "B": {}, "_": []}',
            '{"B":{},"_":[],"b":[2,1,{"y":true,"z":null}]}',
        ),
        ('{"a":2.0,"b":-0.0,"c":-0,"d":3.10,"e":2E3}', '{"a":2,"b":0,"c":0,"d":3.1,"e":2000}'),
        ('{"a":2e-5,"b":1e-6,"c":9e-7,"d":-2.5e-12}', '{"a":0.00002,"b":0.000001,"c":9e-7,"d":-2.5e-12}'),
        ('{"a":2e16,"b":9.5e20,"c":1e21}', '{"a":20000000000000000,"b":950000000000000000000,"c":1e+21}'),
        ('{"seed":36893488147419103233}', '{"seed":36893488147419103233}'),
        ('{"20":0,"3":0,"03":0,"-3":0,"0":0}', '{"0":0,"3":0,"20":0,"-3":0,"03":0}'),
        ('{"4294967295":0,"4294967294":0,"!":0}', '{"4294967294":0,"!":0,"4294967295":0}'),
        (r'{"\ufb01":0,"\ud83e\udd8a":0}', '{"🦊":0,"ﬁ":0}'),
        (r'{"\uDC00":"half \uD83E é\n"}', r'{"\udc00":"half \ud83e é\n"}'),
        (r'{"a":"\u0041\/\u0001\t"}', r'{"a":"A/\u0001\t"}'),
        ('{"a":1,"a":2}', '{"a":2}'),
        ('\ufeff{"a":1}\r\n', '{"a":1}'),
    ],
)
def test_params_are_written_as_javascript_writes_them(sent, written):
    assert canonical(parse_object(sent.encode())).decode() == written


def test_the_signature_is_the_hash_of_intent_and_params():
    assert (
        sign("résumé", b'{"a":1}')
        == hashlib.sha256('{"intent":"résumé","params":{"a":1}}'.encode()).hexdigest()
    )


def random_text(rng):
    alphabet = ['"', "\\", "/", "\0", "\n", "\x7f", "\u2028", "é", "～", "😀", "\ud83d", "\udc00", *"aB_019-"]
    return "".join(rng.choices(alphabet, k=rng.randrange(5)))


def random_value(rng, depth=0):
    kinds = [
        lambda: random_text(rng),
        lambda: rng.choice([None, True, False, -0.0]),
        lambda: rng.randrange(-(2**53), 2**53) >> rng.randrange(53),
        lambda: struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0],
        lambda: round(rng.uniform(-9, 9), rng.randrange(4)) * 10.0 ** rng.randrange(-9, 24),
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(4))],
        lambda: random_object(rng, depth + 1),
    ]
    return rng.choice(kinds if depth < 4 else kinds[:5])()


def random_object(rng, depth=0):
    keys = [random_text(rng), str(rng.randrange(200)), str(2**32 + rng.randrange(-3, 2)), "__proto__"]
    keys += [random_text(rng) for _ in range(3)]
    return {key: random_value(rng, depth) for key in rng.sample(keys, rng.randrange(7))}


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_node_computes_the_same_signatures():
    rng = random.Random(1)
    lines = [json.dumps({"intent": random_text(rng), "params": random_object(rng)}) for _ in range(3000)]
    node = subprocess.run(
        ["node", "-e", NODE], input="\n".join(lines), text=True, capture_output=True, check=True
    )
    decisions = [parse_object(line.encode()) for line in lines]
    assert [sign(d["intent"], canonical(d["params"])) for d in decisions] == node.stdout.split()
