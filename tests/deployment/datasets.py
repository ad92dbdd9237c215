"""The dataset that the deployment tests upload."""

from tests.support.tables import make_customers, to_csv_bytes


def upload_customers(server):
    """Upload the customers table, and return the dataset's id."""
    return server.post("/datasets", files={"file": ("customers.csv", to_csv_bytes(make_customers()))})["id"]
