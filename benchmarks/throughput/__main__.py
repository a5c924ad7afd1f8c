from benchmarks.throughput.cli import main

main()
