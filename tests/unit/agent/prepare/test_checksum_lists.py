import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.agent.prepare.checksum_lists import match_names, parse_checksum_list, read_checksum_list

A = "a" * 64
B = "b" * 64
SPELLINGS = ["{sum}  {name}", "{sum} *{name}", "{sum}\t./{name}", "SHA256 ({name}) = {sum}", "{sum}  C:\\out\\{name}"]
names = st.text("ab1 ()_é-=*", max_size=8).map("m{}.gguf".format)
digests = st.binary(min_size=32, max_size=32).map(bytes.hex)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(names, digests, min_size=1, max_size=3),
    st.sampled_from(SPELLINGS),
    st.sampled_from(["\n", "\r\n", "\r\n\r\n", " \n# comment\n"]),
    st.sampled_from([str.lower, str.upper]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path_factory, listed, spelling, line_end, case, encoding):
    text = "".join(spelling.format(sum=case(digest), name=name) + line_end for name, digest in listed.items())
    path = tmp_path_factory.getbasetemp() / "SUMS"
    path.write_bytes(text.encode(encoding))
    assert match_names(read_checksum_list(path), "", list(listed)) == listed


def test_a_name_is_never_given_another_files_checksum():
    assert match_names({"q4/m": A, "q6/m": B}, "", ["q6/m"]) == {"q6/m": B}
    assert match_names({"q4/m": A, "q6/m": B}, "", ["m"]) == {}
    assert match_names({"m": A}, "q4", ["q4/m", "q6/m"]) == {"q4/m": A}
    assert match_names(parse_checksum_list(A), "", ["m"]) == {"m": A}
    with pytest.raises(ValueError, match="line 2 gives m a second"):
        parse_checksum_list(f"{A}  m\n{B}  ./m")
