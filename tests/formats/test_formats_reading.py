"""Reading XMLBIF, Hugin, GeNIe, Netica, MSBN and UAI files."""

import gzip
import itertools
import random
import subprocess
import sys
import warnings
from contextlib import suppress

import numpy as np
import pytest

import sepset
from sepset import FormatError, SepsetWarning
from sepset.formats import load_uai_evidence, load_uai_query, registry
from tests.samples import (
    ALL,
    DNE,
    DSC,
    GATES,
    NAMED,
    NET,
    NETWORK,
    UAI,
    XDSL,
    XMLBIF,
    generate_mutants,
    get_contents,
    get_tables,
)

XML_ROWS = "0.125 0.125 0.75 0.5 0.25 0.25\n    0 0.375 0.625 1 0 0"
XMLBIF_02 = (
    XMLBIF.replace("OUTCOME", "VALUE")
    .replace("DEFINITION", "PROBABILITY")
    .replace('<?xml version="1.0" encoding="ISO-8859-1"?>', '<?XML VERSION="1.0"?>')
)
FIRST_PARENT_FASTEST = ("0.5 0.25 0.25 0 0.375 0.625", "0 0.375 0.625 0.5 0.25 0.25")


@pytest.mark.parametrize("format", NAMED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_format_is_detected_in_every_encoding(write_file, format, encoding, newline):
    content = NAMED[format].replace("\n", newline).encode(encoding)
    for path in (write_file(content, "MISNAMED.TOML"), write_file(gzip.compress(content))):
        assert get_contents(sepset.load(path)) == get_contents(NETWORK)


def test_format_argument_overrides_detection(write_file):
    assert get_contents(sepset.load(write_file(NET), format="NET")) == get_contents(NETWORK)
    with pytest.raises(FormatError, match="line 1: expected 'network'"):
        sepset.load(write_file(NET), format="bif")
    with pytest.raises(FormatError, match="reads no format 'csv'"):
        sepset.load(write_file(NET), format="csv")


DIALECTS = {
    "xmlbif 0.2": XMLBIF_02.replace(XML_ROWS, ".125 .5 0 1 .125 .25 .375 0 .75 .25 .625 0"),
    "xmlbif entries": XMLBIF_02.replace(
        f"<TABLE>{XML_ROWS}</TABLE>",
        "<DEFAULT><TABLE>1 0 0</TABLE></DEFAULT>"
        + "".join(
            f"<ENTRY><VALUE>{size}</VALUE><VALUE>{switch}</VALUE><TABLE>{row}</TABLE></ENTRY>"
            for size, switch, row in [
                ("high", "on", "0 .375 .625"),
                ("low", "off", ".5 .25 .25"),
                ("low", "on", ".125 .125 .75"),
            ]
        ),
    ),
    "an external doctype": XMLBIF.replace("DOCTYPE BIF", 'DOCTYPE BIF SYSTEM "absent.dtd"'),
    "a hugin class": "class demo { inputs = (); outputs = (C);\n" + NET.split("\n", 2)[2] + "}",
    "hugin expression with data": NET.replace("experience = (7)", 'model_data = (if(A == "x", 1))'),
    "agrum's xdsl": XDSL.replace("GeNIe 4.1", "aGrUM 3.3.1").replace(*FIRST_PARENT_FASTEST),
    "genie's dsc": DSC.replace("(1, 0) : 0, 0.375, 0.625;", "")
    .replace("(1, 1)", "(0, 0, 0) : 0, 0.375, 0.625; (0, 0, 0)")
    .replace("(0, 0)", "(0, 0, 0)")
    .replace("(0, 1)", "(0, 0, 0)"),
    "dsc default": DSC.replace("(1, 1)", "default").replace("(0, 1)", '("low", "off")'),
    "netica's unmatched parenthesis": DNE.replace("(((0.125", "((0.125"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(write_file, dialect):
    assert get_contents(sepset.load(write_file(DIALECTS[dialect]))) == get_contents(NETWORK)


def test_unknown_agrum_version_warns(write_file):
    with pytest.warns(SepsetWarning, match="first parent fastest"):
        sepset.load(write_file(XDSL.replace("GeNIe 4.1", "aGrUM 9.0.0")))


@pytest.mark.parametrize(
    ("text", "states"),
    [
        (NET.replace('"on" "off")', '"" ""); subtype = boolean'), ("false", "true")),
        (
            NET.replace('"on" "off")', '"" ""); subtype = number; state_values = (5 1.5)'),
            ("5", "1.5"),
        ),
        (
            NET.replace(
                '"on" "off")', '"" ""); subtype = interval; state_values = (0 .5 infinity)'
            ),
            ("0..0.5", "0.5..inf"),
        ),
        (
            XDSL.replace(
                '"on"/><state id="off"/>', '""/><state id=""/><intervals>-inf 2 3</intervals>'
            ),
            ("-inf..2", "2..3"),
        ),
        (
            DNE.replace("states = (on, off)", "discrete = FALSE; levels = (1, 2, 4)"),
            ("1..2", "2..4"),
        ),
        (DNE.replace("states = (on, off)", "levels = (7, -1)"), ("7", "-1")),
        (DNE.replace("states = (on, off)", 'statetitles = ("a b", "c")'), ("a b", "c")),
        (DNE.replace("states = (on, off)", "numstates = 2"), ("0", "1")),
    ],
    ids=range(8),
)
def test_states_without_names(write_file, text, states):
    assert sepset.load(write_file(text))["B"].states == states


def test_xdsl_noisy_max_and_deterministic_nodes(write_file):
    network = sepset.load(write_file(GATES))
    assert isinstance(network["G"], sepset.NoisyMax)
    # The strengths 1 2 0 give the rows to b, c and a, and the leak moves half of "fine" to "mild".
    expected = [[0, 0.5, 0.5], [0.5, 0.375, 0.125], [0, 0.75, 0.25]]
    np.testing.assert_allclose(network["G"].table, expected, rtol=1e-15)
    assert "".join(network["D"].get_outcomes().values()) == "ttfffftft"


@pytest.mark.parametrize(
    "definition",
    [
        "states = (a, b, c); functable = (b, a, c, c)",
        "states = (a, b, c); functable = ((#1, #0), (#2, #2))",
        "levels = (5, 3, 1); functable = (3, 5, 1.0, 1)",
        "discrete = FALSE; levels = (0, 1, 2, 3); functable = (1, 0.5, 2.5, 3)",
    ],
)
def test_netica_functions(write_file, definition):
    text = f"{DNE[:-3]} node F {{ chance = DETERMIN; parents = (Größe, B); {definition}; }}; }};"
    node = sepset.load(write_file(text))["F"]
    assert [node.states.index(state) for state in node.get_outcomes().values()] == [1, 0, 2, 2]


@pytest.mark.parametrize(
    "text",
    [
        DNE.replace("(on, off);", "(on, off); evidence = on;"),
        XMLBIF.replace("<!-- 2 -->", "<OBS>on</OBS>"),
    ],
    ids=["dne", "xmlbif"],
)
def test_saved_findings_are_ignored_with_a_warning(write_file, text):
    with pytest.warns(SepsetWarning, match="findings saved in the file, on B,"):
        assert get_contents(sepset.load(write_file(text))) == get_contents(NETWORK)


def test_uai_in_both_orders(write_file):
    agrum = UAI.replace("2\n1 0\n1 1\n", "2 # C\n1 0 # A\n1 1 # B\n").replace("25\n0", "25 0")
    annotated = "# a title\n" + UAI.replace("2 2 3\n", "2 2 3 # sizes\n").replace(
        "1 0\n", "1 0\n#\n"
    )
    for text in (UAI, annotated, agrum.replace(*FIRST_PARENT_FASTEST)):
        network = sepset.load(write_file(text))
        assert get_tables(network) == get_tables(NETWORK)
        assert (network["2"].parents, network["2"].states) == (("0", "1"), ("0", "1", "2"))


@pytest.mark.parametrize(
    ("text", "partition_function"),
    [(UAI.replace("2 0.5 0.5", "2 2 1"), 3), (UAI.replace("1 1\n", "1 0\n"), 1)],
    ids=["weights", "two tables for one variable"],
)
def test_bayes_file_without_cpts_loads_as_markov_network(write_file, text, partition_function):
    with pytest.warns(SepsetWarning, match="read as a Markov network"):
        network = sepset.load(write_file(text))
    assert isinstance(network, sepset.MarkovNetwork)
    assert network.given().likelihood() == pytest.approx(partition_function)


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        ("", {}),
        ("0\n", {}),
        ("1\n0\n", {}),
        ("1 2 0", {"2": "0"}),
        ("2\n2 0\n1 1\n", {"2": "0", "1": "1"}),
        ("1\n2 2 0 1 1\n", {"2": "0", "1": "1"}),
    ],
)
def test_uai_evidence(write_file, text, findings):
    assert load_uai_evidence(write_file(text)) == findings


def test_uai_evidence_and_query_files(write_file):
    cases = write_file("2\n1 2 1\n0\n", "cases.evid")
    with pytest.raises(FormatError, match="contains 2 cases"):
        load_uai_evidence(cases)
    case = sepset.load(write_file(UAI)).given(load_uai_evidence(cases, case=0))
    assert case.map(load_uai_query(write_file("2 1 0", "q.query"))).states == {"0": "1", "1": "0"}
    with pytest.raises(FormatError, match="line 2: expected a state, but found the end"):
        load_uai_evidence(write_file("3 5 1\n7 1 8"))
    with pytest.raises(FormatError, match="expected the end of the file"):
        load_uai_query(write_file("1 0 1"))


INVALID_FILES = {
    "line 4: B is a function node": NET.replace("discrete node", "discrete function"),
    "line 8: expected 'normal'": NET.replace("discrete node", "continuous node"),
    "line 4: expected 'temporal CLONE : NODE'": NET.replace("discrete node B", "temporal B"),
    "line 4: B is an instance node": NET.replace("discrete node B", "instance B : Part (X = C)"),
    "line 7: B has an equation": NET.replace("experience", "model_data").replace("0.5 0.5", "1 1"),
    "line 6: Größe has no probabilities": NET.replace("data = (25 75);", ""),
    "line 6: the table of Größe sums to 0": NET.replace("25 75", "0 0"),
    "line 6: the table of Größe has -25": NET.replace("25 75", "-25 -75"),
    "line 6: data is given twice": NET.replace("(25 75);", "(25 75); data = (1 0);"),
    "line 12: expected a number, but found 'O'": NET.replace("(1 0 0)", "(1 O 0)"),
    "line 3: expected ';', but found '='": NET.replace("(10 20);", "(10 20)"),
    "line 9: expected 'potential": NET.replace("C | Größe B", "C Größe | B"),
    "the arcs form a cycle": NET.replace("(Größe) { data = (", "(Größe | C) { data = (1 1 1 1 "),
    "line 7: C is a gaussian node": XMLBIF.replace("><NAME>C", ' TYPE="gaussian"><NAME>C'),
    "line 10: expected a number, but found '0,375'": XMLBIF.replace("0.375", "0,375"),
    "line 8: the table of C has too few numbers": XMLBIF.replace(" 1 0 0", ""),
    "line 8: the row Größe=high, B=off of the table of C": XMLBIF.replace("1 0 0", "0 0 0"),
    "line 12: B has no probabilities": XMLBIF.replace("<TABLE>.5 5.0E-1</TABLE>", ""),
    "line 13: <arc> is not expected": XMLBIF.replace("</NETWORK>", "<ARC/></NETWORK>"),
    "line 13: <bif> has a second <network>": XMLBIF.replace("</BIF>", "<NETWORK/></BIF>"),
    "line 2: the file declares the XML entity 'x'": XMLBIF.replace("]>", '<!ENTITY x "y">]>'),
    "line 3: this is not valid XML: undefined entity": XMLBIF.replace("demo", "&x;"),
    "line 4: B is a temporal node,": XDSL.replace('cpt id="B"', 'cpt id="B" dynamic="plate"'),
    "line 7: N is a noisyadder node": XDSL.replace("</nodes>", '<noisyadder id="N"/></nodes>'),
    "line 5: 'B' is twice among the parents": XDSL.replace("Größe B", "B B"),
    "line 3: the strengths of G must list each state": GATES.replace("1 2 0", "1 1 0"),
    "line 6: the rule of D has too few states": GATES.replace("t f t<", "t<"),
    "line 6: in the rule of D for A=c, G=fine": GATES.replace("f t<", "f u<"),
    "line 7: the utility TITLE1 has no table": DNE.replace("CONSTANT", "UTILITY"),
    "line 7: TITLE1 is a continuous node": DNE.replace("CONSTANT", "NATURE"),
    "line 9: this is a dynamic network": DNE.replace("inputs = (, Other)", "delays = (0, 1)"),
    "line 8: B has an equation": DNE.replace("probs = (0.5, 0.5)", 'equation = "B () = 1"'),
    "line 8: expected 'node', but found 'nod'": DNE.replace("node B", "nod B"),
    "line 13: in a row of C: B has no state number 2": DSC.replace("(1, 1)", "(1, 2)"),
    "line 13: the row Größe=low, B=on of C is given twice": DSC.replace("(1, 1)", "(0, 0)"),
    "line 9: C is a noisy-MAX": DSC.replace("(1, 1) : 1, 0, 0", "function: max"),
    "line 5: expected a variable from 0 to 2, but found '3'": UAI.replace("3 0 1 2", "3 0 1 3"),
    "line 9: expected the size of factor 0, which is 12": UAI.replace("12\n", "11\n"),
    "line 14: expected the end of the file": UAI + "0.5",
    "line 13: the factor over .1. has -0.5": UAI.replace("2 0.5 0.5", "2 1.5 -0.5"),
    "line 6: only some scopes have a # comment": UAI.replace("1 0\n", "1 0 # A\n"),
    "limit of 1,000 attributes": XMLBIF.replace("]>", "<!ATTLIST A B ID #IMPLIED>" * 1000 + "]>"),
    "limit of 1,048,576": "MARKOV 1 1000000000 0",
    "limits are 268,435,456 entries": f"MARKOV 30 {'2 ' * 30} 1 30 {' '.join(map(str, range(30)))}",
    "line 2: the nesting exceeds the limit": XDSL.replace(
        "<nodes>", "<a>" * 200 + "</a>" * 200 + "<nodes>"
    ),
    "line 3: the nesting exceeds the limit": NET.replace('"The size"', "(" * 200 + '"a"'),
    "line 1: the nesting exceeds the limit": "bnet a {" + "visual b {" * 10**5,
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_error_reports_path_line_and_cause(write_file, message):
    with pytest.raises(FormatError, match=f"network: .*{message}"):
        sepset.load(write_file(INVALID_FILES[message]))


@pytest.mark.parametrize("format", ALL)
def test_truncated_file_raises(format):
    text = ALL[format].rstrip(";\n").removesuffix(".5")  # a truncation here leaves a valid file
    for length in range(len(text)):
        with pytest.raises(FormatError):
            registry.import_reader(format).read_network(text[:length])


@pytest.mark.parametrize(("format", "text"), [*ALL.items(), ("xdsl", GATES)], ids=[*ALL, "gates"])
def test_mutated_files_raise_only_format_error(format, text):
    accepted_count = 0
    for mutant in itertools.islice(generate_mutants(text, random.Random(0)), 1500):
        with (
            warnings.catch_warnings(action="ignore", category=SepsetWarning),
            suppress(FormatError),
        ):
            registry.import_reader(format).read_network(mutant)
            accepted_count += 1
    assert 0 < accepted_count < 750


def test_other_readers_are_not_imported_at_start_up():
    script = "import sepset.cli, sys; sepset.example('asia'); print(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "sepset.formats.toml" in output.stdout.split()
    assert not {"sepset.formats.common", "orjson"} & set(output.stdout.split())


def test_free_text_scope_comment_does_not_select_agrum_order(write_file):
    def load_cpt(*comments):
        scopes = "1 0{}\n1 1{}\n3 0 1 2{}\n".format(*comments)
        text = f"BAYES 3 2 2 2 3\n{scopes}2 1 0 2 1 0 8 1 0 0.75 0.25 0.5 0.5 0 1"
        return sepset.load(write_file(text))["2"].table[..., 0].tolist()

    assert load_cpt("", "", "") == [[1, 0.75], [0.5, 0]]
    assert load_cpt("   # my a", "   # b (x)", "   # c") == [[1, 0.5], [0.75, 0]]
    for comment in (" # P(C)", "   # C | A, B", " # the table of C"):
        with pytest.raises(FormatError, match="line 4: this # comment is more than"):
            load_cpt(" # A", " # B", comment)


def test_an_agrum_markov_file_has_its_axes_in_a_comment(write_file):
    text = "MARKOV\n2 # nbr Nodes\n2 3\n1 # nbr Factors\n2 0 1\n6 # {0, 1}\n1 2 3 4 5 6"
    (factor,) = sepset.load(write_file(text)).factors
    assert factor.marginal("0", "1").array.tolist() == [[1, 3, 5], [2, 4, 6]]
    with pytest.raises(FormatError, match=r"line 6: .*needs a comment"):
        sepset.load(write_file(text.replace("# {0, 1}", "")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NET.replace("(0 0.375 0.625) (1 0 0)", "(1 2) (3 4 5 6)"), "a row of C has too few"),
        (DNE.replace("0.5); };", "0.5);").replace("\n};", "\n};};", 1), "node C is inside another"),
        (
            XDSL.replace("</nodes>", "").replace('<cpt id="C">', '</nodes><cpt id="C">'),
            "node C is not directly inside <nodes>",
        ),
    ],
    ids=["ragged weights", "nested node", "misplaced node"],
)
def test_wrong_nesting_raises(write_file, text, message):
    with pytest.raises(FormatError, match=message):
        sepset.load(write_file(text))


def test_unbalanced_quote_in_a_property_consumes_no_row(write_file):
    text = """variable A { type discrete [2] {a, b}; } variable C { type discrete [2] {x, y}; }
    probability (A) { table 0.5 0.5; }
    probability (C | A) { property note = 5" disk;
      (a) 0.25, 0.75;
      property other = 3" disk;
      default 0.5, 0.5; }"""
    assert sepset.load(write_file(text))["C"].table.tolist() == [[0.25, 0.75], [0.5, 0.5]]


def test_netica_point_interval_matches_its_value(write_file):
    text = """bnet demo { node A { states = (a, b, c); probs = (0.5, 0.25, 0.25); };
    node F { discrete = FALSE; levels = (0, 0, 5, 9); parents = (A); functable = (0, 2, 5); }; };"""
    assert list(sepset.load(write_file(text))["F"].get_outcomes().values()) == [
        "0..0",
        "0..5",
        "5..9",
    ]


def test_netica_case_file_identifies_states_by_title_or_level(write_file):
    text = """bnet demo { node A { states = (a, b, other); probs = (0.5, 0.25, 0.25);
    statetitles = ("First one", "Shared", "Shared"); levels = (10, 2.5, 0); }; };"""
    network = sepset.load(write_file(text))
    cases = write_file('// ~->[CASE-1]->~\nA\n"First one"\n10\n2.5\na\n', "cases.cas")
    assert sepset.fit(network, cases, prior=0).network["A"].table.tolist() == [0.75, 0.25, 0]
    with pytest.raises(sepset.EvidenceError, match="no state 'Shared'"):
        network.given(A="Shared")


def test_attributes_in_a_namespace_survive_saving(load_text, tmp_path):
    text = XDSL.replace("<smile ", '<smile xmlns:a="urn:notes" a:author="me" xml:lang="en" ')
    sepset.save(load_text(text), path := tmp_path / "saved.xdsl")
    assert ':author="me"' in path.read_text(encoding="utf-8")
    assert get_tables(sepset.load(path)) == get_tables(load_text(XDSL))
