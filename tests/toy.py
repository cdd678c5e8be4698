from benchmark.toy import toy_dataset

__all__ = ["toy_dataset"]
