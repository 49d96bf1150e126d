import aiohttp
import pytest
from botocore import exceptions as boto

from lensfinder.errors import LensfinderError, TransientError
from lensfinder.faults import storage_faults


def s3_answer(status):
    return boto.ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "GetObject")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (aiohttp.ServerDisconnectedError(), TransientError),
        (aiohttp.ClientPayloadError("cut short"), TransientError),
        (boto.ReadTimeoutError(endpoint_url="here"), TransientError),
        (boto.IncompleteReadError(actual_bytes=1, expected_bytes=2), TransientError),
        (s3_answer(503), TransientError),
        (s3_answer(403), LensfinderError),
        (boto.SSLError(endpoint_url="here", error="bad certificate"), LensfinderError),
        # Its name has "stream" in it, and trying again would not help.
        (boto.UnseekableStreamError(stream_object=None), LensfinderError),
    ],
)
def test_only_an_outage_is_transient(error, expected):
    with pytest.raises(LensfinderError) as raised, storage_faults():
        raise error
    assert raised.type is expected
