from sklearn.datasets import load_wine
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import hil

comb = hil.CombTransformer(bench="comb-ideal", length="1 km")
pipeline = Pipeline([("comb", comb), ("scale", StandardScaler()), ("readout", RidgeClassifier())])
search = GridSearchCV(pipeline, {"comb__power": ["50 mW", "0.27 W"], "comb__depth": [1, 2]}, cv=3)
search.fit(*load_wine(return_X_y=True))
print(search.best_params_, f"{search.best_score_:.3f}")
