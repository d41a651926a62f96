"""Start a Ray cluster on loopback; run studies on it, and `convert` the first one's episodes.

Usage: python ray_session.py OUTPUT_DIRECTORY STUDY_FILE...
Each study writes its runs, or the code of its error, to OUTPUT_DIRECTORY/<its directory's name>.
"""

import os
import subprocess
import sys
import tempfile

os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, keeps Ray on 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
}

import ray
from ray._private.node import Node

DRIVER_SCRIPT = """
import sys
from pathlib import Path
from robotally import InputError, convert, read
from robotally.runner.run import record_study

address, output_directory, *study_files = sys.argv[1:]
for study_file in map(Path, study_files):
    try:
        record_study(study_file, Path(output_directory, study_file.parent.name), None, address)
    except InputError as error:
        Path(output_directory, study_file.parent.name).write_text(error.code)
runs = read(Path(output_directory, Path(study_files[0]).parent.name))
convert(runs, output=Path(output_directory, "store"), ray=address)
"""

# Even with the dashboard and usage statistics off, Ray starts their server, which queries the
# metadata addresses of cloud providers. No test needs that server.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *arguments, **options: None

with tempfile.TemporaryDirectory() as temporary_directory:
    cluster = ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        _temp_dir=temporary_directory,
    )
    try:
        address = cluster.address_info["gcs_address"]
        assert address.startswith("127.0.0.1:"), address
        subprocess.run([sys.executable, "-c", DRIVER_SCRIPT, address, *sys.argv[1:]], check=True)
    finally:
        ray.shutdown()
