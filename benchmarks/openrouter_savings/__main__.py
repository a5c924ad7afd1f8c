from benchmarks.openrouter_savings.cli import main

main()
