"""lensfinder and its peers, side by side on this machine.

python -m benchmarks.peers --install-peers build/peers [--only search cutting] [--repeats 3]

Cutana lives in an environment of its own, which --install-peers makes. Without one, and without a
GPU, those rows are skipped. The inputs and the largest run take 25 GB of disk.
"""
