import pytest

from lensfinder import errors

PASSWORDS = ["it's", 'a"b', "a b", "a@b", "a/b", "a#b", "a?b", "a[b", "a\\b", "a::b", "pä", "%27"]


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("start", ["https", "HTTP", "sftp", "zip://a.fits::http"])
def test_no_password_outlives_redaction(start, password):
    url = f"{start}://me:{password}@host:8000/tiles/a.fits"
    assert errors.redact(url) == f"{start}://host:8000/tiles/a.fits"


@pytest.mark.parametrize("query", ["sig=it's", "a=1 2&sig=x", "to=me@host", "next=http://h/?s=x"])
def test_nor_does_a_signed_query(query):
    assert errors.redact(f"https://[::1]/a.fits?{query}") == "https://[::1]/a.fits"


@pytest.mark.parametrize(
    "place", ["tiles/me@host?.fits", "s3://survey/tile?.fits", "http://h/a@b.fits", "file:///a@b"]
)
def test_a_place_without_credentials_stays_as_it_is(place):
    assert errors.redact(place) == place


def test_urls_in_a_message_are_redacted_and_the_rest_is_kept():
    text = "403, url='https://me:it's@host/a?sig=x'. Is [s3://a,http://me:pw@b/c] right?"
    assert errors.redact_text(text) == "403, url='https://host/a'. Is [s3://a,http://b/c] right?"
