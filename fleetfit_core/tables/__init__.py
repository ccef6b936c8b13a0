"""The one reader of data files, for `fleetfit simulate` and for a followed file alike."""
