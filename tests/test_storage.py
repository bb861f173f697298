import pytest

from slid_batch.storage import Location, redact


def test_credentials_leave_urls_and_other_text_stays():
    assert redact("cannot open sftp://me:p@ss@host/a@b.wav") == "cannot open sftp://host/a@b.wav"
    assert redact("'https://host/a.wav?X-Amz-Signature=abc&b=c' is gone") == (
        "'https://host/a.wav' is gone"
    )
    assert redact("s3://bucket/why?.wav") == "s3://bucket/why?.wav"


@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path, protocol):
    file = Location.parse(f"{protocol}{tmp_path}") / "take [1]*.txt"
    file.write_bytes(b"old")

    def write_half():
        with file.create() as sink:
            sink.write(b"ne")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_half()
    assert (file.read_bytes(), file.parent.names()) == (b"old", [file.name])
