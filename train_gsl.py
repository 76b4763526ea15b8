"""Graph structure learning with the flow: python train_gsl.py --config configs/gsl/wine.yaml"""

from rcf_torch.gsl.cli import main

if __name__ == "__main__":
    main()
