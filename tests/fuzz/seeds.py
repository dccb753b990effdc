#!/usr/bin/python3
"""Fills a folder with a few good inputs, once for each parser that parsers.cpp can choose."""
import struct
import sys
from pathlib import Path

GOLDEN = Path(__file__).resolve().parents[1] / "golden"
SEEDS = [
    "far::pool/space/image", "https://[::1]:7470", "/v1/moves/a%41/cancel?limit=5", "22:00-04:00", "1.5s", "100MiB/s",
    "2024-02-29T23:59:59.123Z", 'pool;"image"\r\np;"a""b"\r\n', '[{"image": "a"}, "b"]', "poolshift-token:e30=",
    '{"source": "a/b", "to": "c", "monitors": [{"host": "h"}]}', '{"drain": "a", "move": {"type": "t"}}',
    """<domain id='1'><name>n</name><uuid>u</uuid><devices><disk type='network'><driver type='raw'/>
       <auth username='u'><secret uuid='s'/></auth><source protocol='rbd' name='p/i'><host name='h' port='1'/></source>
       <backingStore><source protocol='rbd' name='p/j'/></backingStore><target dev='vda'/>
       <mirror job='copy' ready='yes'><source protocol='rbd' name='p/k'/></mirror>
       <iotune><write_iops_sec>5</write_iops_sec></iotune></disk></devices></domain>""",
    *(line for file in sorted(GOLDEN.glob("*/formats.jsonl")) for line in file.read_text().splitlines()),
    *(file.read_text() for file in sorted(GOLDEN.glob("*/backup.jsonl")))]
# A header, an L1 table, an L2 table with a plain and a compressed cluster, and data: 512 bytes each.
QCOW2 = b"".join(cluster.ljust(512, b"\0") for cluster in (
    struct.pack(">4sIQIIQIIQQIIQQQQII", b"QFI\xfb", 3, 0, 0, 9, 4096, 0, 1, 512, 1536, 1, 0, 0, 0, 0, 0, 4, 104),
    struct.pack(">Q", 1024), struct.pack(">QQ", 1536, 1 << 62 | 1536), b"data"))

for number, seed in enumerate([*map(str.encode, SEEDS), QCOW2]):
    for parser in range(21):
        Path(sys.argv[1], f"seed-{number}-{parser}").write_bytes(bytes([parser]) + seed)
