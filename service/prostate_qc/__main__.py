from prostate_qc.cli.main import main

main()
