from pgmuda.files import replacing


def test_a_draft_that_is_a_link_is_not_written_through(tmp_path):
    other, page = tmp_path / "other", tmp_path / "report.html"
    other.write_text("kept")
    (tmp_path / ".report.html.partial").symlink_to(other)
    with replacing(page) as draft:
        draft.write_text("new")
    assert (other.read_text(), page.read_text()) == ("kept", "new")
    assert set(tmp_path.iterdir()) == {other, page}
