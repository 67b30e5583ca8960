"""Backbones: questions and regions in, a joint representation out."""
