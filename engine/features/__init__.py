"""Model inputs: scaling, differencing, calendar, seasonality and nearest neighbors."""
