"""The live dashboard. Text from the log enters it only as Rich `Text`, never as markup."""
