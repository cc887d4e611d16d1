import gzip
import random

import brotli
import pytest

from archive.compression import zstd
from gateway.wire.codings import Decoder, Undecodable, decode


@pytest.mark.parametrize(
    ("coding", "compress", "parts"),
    [("gzip", gzip.compress, 3), ("zstd", zstd.compress, 3), ("br", brotli.compress, 1)],
)
def test_a_body_decodes_whole_wherever_it_is_cut(coding, compress, parts):
    chance = random.Random(1)
    plain = [chance.randbytes(40_000) + b" " * (size << 20) for size in (3, 0, 1)[:parts]]
    coded = b"".join(map(compress, plain))
    for cut in (0, len(compress(plain[0])), len(coded) - 1, *chance.sample(range(len(coded)), 10)):
        decoder = Decoder(coding, 8 << 20)
        assert b"".join([*decoder.pieces(coded[:cut]), *decoder.pieces(coded[cut:])]) == b"".join(plain)


def test_a_flood_of_empty_frames_is_refused():
    with pytest.raises(Undecodable, match="zstd frames"):
        decode(zstd.compress(b"") * 1_000_000, "zstd", 1 << 20)
