"""What a stored run says: for whom a policy is worse, and why it chose as it did."""
