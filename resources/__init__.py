"""What the assets and sensors share: the workspace, and how days map to partitions."""
