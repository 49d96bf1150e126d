"""Cutana, cutting float32 stamps to Zarr with nothing else to do. It runs in the peers' Python.

python with_cutana.py CATALOG OUT
"""

import os
import sys

from cutana import Orchestrator, get_default_config


def main(catalog, out):
    os.makedirs(out)
    os.chdir(out)
    config = get_default_config()
    config.source_catalogue, config.output_dir = catalog, out
    config.output_format, config.data_type, config.target_resolution = "zarr", "float32", 101
    config.normalisation_method, config.apply_flux_conversion = "none", False
    config.interpolation = "nearest"
    config.selected_extensions = [{"name": "PRIMARY", "ext": "PRIMARY"}]
    config.skip_catalogue_validation = config.skip_fits_check = True
    config.log_level = "ERROR"
    config.loadbalancer.max_sources_per_process = 150_000
    config.loadbalancer.skip_memory_calibration_wait = True
    result = Orchestrator(config).run()
    if result["status"] != "completed":
        sys.exit(str(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
