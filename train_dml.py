"""Deep metric learning with the flow layer: python train_dml.py --config configs/demo.yaml"""

from rcf_torch.dml.cli import main

if __name__ == "__main__":
    main()
