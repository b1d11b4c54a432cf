import pytest
from small_cut import IMAGE, assert_is_the_cut, igor_packed, igor_wave, joined

from holofermi.arpes.io.reading import read_cut
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError

LONG_NAME = b"a_name_of_more_than_thirty_one_bytes"


@pytest.mark.parametrize("order", "<>")
def test_packed_file_record_types(saved, order):
    records = [
        igor_wave(order, LONG_NAME + b"_curve", IMAGE[:, :1]),
        (0x8003, igor_wave(order, b"old", IMAGE + 2)),
        (9, b"gold".ljust(32, b"\0")),
        igor_wave(order, LONG_NAME, IMAGE + 1),
        (10, b""),
        (101, len(LONG_NAME).to_bytes(4, "little" if order == "<" else "big") + LONG_NAME),
        igor_wave(order, b"cut"),
        (10, b""),
        (42, b"an unknown record type"),
    ]
    path = saved("a.pxp", igor_packed(order, *records))
    with pytest.raises(
        SelectionNeeded, match=r"(?s)1  gold/a_name\w+bytes: .*2  a_name\w+/cut: [^\n]*$"
    ):
        read_cut(path)
    assert_is_the_cut(read_cut(path, "cut"))


def test_dimension_label_names_axis(saved):
    wave = igor_wave("<", units=(b"eV", b""), labels=(b"Kinetic", b"theta"))
    cut = read_cut(saved("a.ibw", wave))
    assert_is_the_cut(cut)
    assert not cut.notes


def build_igor_text(scales, waves="WAVES/N=(12,9)\tcut"):
    rows = ("\t" + joined(row, "\t") for row in IMAGE)
    return "\r".join(["IGOR", waves, "BEGIN", *rows, "END", f"X {scales}", ""])


@pytest.mark.parametrize(
    "scales, axes",
    [
        ('SetScale/P x 16.5,0.03125,"eV", cut; SetScale/P y -4,1,"deg", cut', None),
        (
            'SetScale x 16.5,16.875,"eV", cut; SetScale y -4,5,"°", cut; SetScale d 0,0,"", cut',
            None,
        ),
        (
            'setscale/p x, 16.5, 0.03125, "eV", other, CUT\rX SetScale/I y -4,4,"deg", root:cut',
            None,
        ),
        (
            'SetScale/P x 16.5,0.03125,"eV", cut; SetScale/I y -4,4,'
            '"Non-Energy Channel [deg]", cut',
            None,
        ),
        ("SetScale/P x 16.5,0.03125, cut; SetScale/P y -4,1, cut", "kinetic,angle"),
        ('SetScale/P x 16.5,0.03125,"", cut; SetScale/P y -4,1,"", cut', "kinetic,angle"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("waves", ["WAVES/N=(12,9)\tcut", "WAVES/O/N=(12, 9)/D 'cut'"])
def test_setscale_syntax_variants(saved, waves, scales, axes):
    assert_is_the_cut(read_cut(saved("a.itx", build_igor_text(scales, waves)), axes=axes))


@pytest.mark.parametrize(
    "second_scale", ['SetScale/P y 0,1,"", cut', 'SetScale/I y 0,8,"deg", cut', ""]
)
def test_default_scale_is_rejected(saved, second_scale):
    path = saved("a.itx", build_igor_text(f'SetScale/P x 16.5,0.03125,"eV", cut; {second_scale}'))
    with pytest.raises(InputError, match="counts pixels"):
        read_cut(path, axes="kinetic,angle")


def test_text_wave_layer_order(saved):
    rows = (joined(row) for layer in (IMAGE + 1, IMAGE, IMAGE + 2) for row in layer)
    scales = 'SetScale/P x 16.5,0.03125,"eV", m; SetScale/P y -4,1,"deg", m'
    scales += '; SetScale/P z -2,2,"Tilt [deg]", m'
    path = saved(
        "a.itx", "\n".join(["IGOR", "WAVES/N=(12,9,3) m", "BEGIN", *rows, "END", f"X {scales}"])
    )
    assert_is_the_cut(read_cut(path, "tilt=0").drop_vars("tilt"))
