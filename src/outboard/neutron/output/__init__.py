"""McStas's output folders: writing them, reading them back, and drawing them."""

from outboard.neutron.output.reading import Scan, read_folder, read_scan
from outboard.neutron.output.writing import detector_line, with_file_names, write_folder, write_scan

__all__ = ["Scan", "detector_line", "read_folder", "read_scan", "with_file_names", "write_folder", "write_scan"]
