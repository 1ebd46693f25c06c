"""A test's own part of the bucket that `s3_server` serves."""

import uuid

import s3_server


def make_client(endpoint):
    """Returns a boto3 client with the test server's keys."""
    # Importing boto3 takes long in an emulated guest, where no test needs it.
    import boto3
    from botocore.config import Config

    return boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=s3_server.ACCESS_KEY,
        aws_secret_access_key=s3_server.SECRET_KEY,
        region_name=s3_server.REGION,
        config=Config(proxies={}, request_checksum_calculation="when_required"),
    )


class Bucket:
    """A random prefix. sandfs reaches it through `proxy`, and these methods reach it directly."""

    def __init__(self, client, proxy):
        self.client = client
        self.proxy = proxy
        self.prefix = uuid.uuid4().hex
        self.url = f"s3://{s3_server.BUCKET}/{self.prefix}"

    def at(self, key):
        """Returns the arguments that name an object to the client."""
        return {"Bucket": s3_server.BUCKET, "Key": f"{self.prefix}/{key}"}

    def put(self, objects, **options):
        """Stores objects by key. A value of None deletes the object."""
        for key, body in objects.items():
            if body is None:
                self.client.delete_object(**self.at(key))
            else:
                self.client.put_object(**self.at(key), Body=body, **options)

    def get(self, key):
        return self.client.get_object(**self.at(key))["Body"].read()

    def keys(self):
        found = self.client.list_objects_v2(Bucket=s3_server.BUCKET, Prefix=f"{self.prefix}/")
        return [it["Key"].removeprefix(f"{self.prefix}/") for it in found.get("Contents", [])]

    def objects(self):
        return {key: self.get(key) for key in self.keys()}

    def texts(self):
        """Returns the text of each object, without those that stand for folders."""
        return {key: self.get(key).decode() for key in self.keys() if key[-1:] not in "/"}
