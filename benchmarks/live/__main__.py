from benchmarks.live.cli import app

app(prog_name="python -m benchmarks.live")
