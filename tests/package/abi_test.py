"""The ABI check accepts the growth that the headers allow, and no break beside it."""

import copy
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PACKAGE = Path(__file__).resolve().parents[2] / "runtime/package"
OPTIONS = "keel_runtime_options"


class Abi(unittest.TestCase):
    def setUp(self):
        """Every case starts from a library that has grown in each way that is allowed."""
        self.abi = ElementTree.parse(PACKAGE / "keel.abi")
        self.append_member(OPTIONS)
        status = self.find("enum-decl", "keel_status")
        ElementTree.SubElement(status, "enumerator", name="KEEL_E_NEW", value="99")
        self.add_symbol("keel_new", "KEEL_9.9")

    def find(self, tag, name):
        return self.abi.find(f".//{tag}[@name='{name}']")

    def member(self, struct, name):
        return self.find("class-decl", struct).find(f"*/var-decl[@name='{name}']/..")

    def add_member(self, name, offset_bits, like):
        member = copy.deepcopy(like)
        member.set("layout-offset-in-bits", str(offset_bits))
        member[0].set("name", "added")
        self.find("class-decl", name).append(member)

    def append_member(self, name):
        struct = self.find("class-decl", name)
        bits = int(struct.get("size-in-bits"))
        self.add_member(name, bits, self.member(OPTIONS, "struct_size"))
        struct.set("size-in-bits", str(bits + 64))

    def add_symbol(self, name, version):
        symbol = copy.deepcopy(self.find("elf-symbol", "keel_at"))
        symbol.attrib.update(name=name, version=version)
        self.abi.find("elf-function-symbols").append(symbol)

    def compare(self):
        with tempfile.NamedTemporaryFile() as current:
            self.abi.write(current.name)
            command = [PACKAGE / "abi-compare", PACKAGE / "keel.abi", current.name]
            return subprocess.run(command, capture_output=True, text=True)

    def assert_refused(self, culprit):
        done = self.compare()
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(culprit, done.stdout)

    def test_growth_is_accepted(self):
        done = self.compare()
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_a_struct_without_a_size_may_not_grow(self):
        self.append_member("keel_byte_limit")
        self.assert_refused("keel_byte_limit")

    def test_members_may_not_move(self):
        self.member(OPTIONS, "allowance").set("layout-offset-in-bits", "256")
        self.member(OPTIONS, "output_ceiling").set("layout-offset-in-bits", "128")
        self.assert_refused("output_ceiling")

    def test_a_member_may_not_change_its_type(self):
        boolean = self.member(OPTIONS, "scalar_kernels")[0].get("type-id")
        self.member(OPTIONS, "workers")[0].set("type-id", boolean)
        self.assert_refused("workers")

    def test_a_member_may_not_go(self):
        self.find("class-decl", OPTIONS).remove(self.member(OPTIONS, "context"))
        self.assert_refused("context")

    def test_a_member_may_not_fill_padding(self):
        """An old host leaves any bytes there."""
        self.add_member(OPTIONS, 104, self.member(OPTIONS, "scalar_kernels"))
        self.assert_refused("added")

    def test_an_enumerator_may_not_change_its_value(self):
        self.find("enumerator", "KEEL_E_IO").set("value", "98")
        self.assert_refused("KEEL_E_IO")

    def test_an_enumerator_may_not_change_its_name(self):
        self.find("enumerator", "KEEL_E_IO").set("name", "KEEL_E_DISK")
        self.assert_refused("KEEL_E_IO")

    def test_a_function_may_not_lose_a_parameter(self):
        function = self.find("function-decl", "keel_spine_wait")
        function.remove(function.findall("parameter")[-1])
        self.assert_refused("keel_spine_wait")

    def test_a_function_may_not_go(self):
        self.abi.find("elf-function-symbols").remove(
            self.find("elf-symbol", "keel_spine_wait")
        )
        unit = self.abi.find(".//function-decl[@name='keel_spine_wait']/..")
        unit.remove(self.find("function-decl", "keel_spine_wait"))
        self.assert_refused("keel_spine_wait")

    def test_a_released_version_may_not_gain_a_function(self):
        self.add_symbol("keel_misplaced", "KEEL_0.1")
        self.assert_refused("keel_misplaced")


if __name__ == "__main__":
    unittest.main()
