"""Paddle's launcher, with true GPU figures in the log that its auto-tuner reads.

Usage: python paddle_launch.py --auto_tuner_json tuner.json --devices 0,1,2,3 train.py
"""
import runpy

import gpuward.paddle

gpuward.paddle.install()
runpy.run_module("paddle.distributed.launch", run_name="__main__")
