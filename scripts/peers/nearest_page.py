"""A baseline linker: print the page with the highest tf-idf cosine for each mention.

python nearest_page.py MENTIONS PAGES
"""

import json
import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def main():
    mentions, pages = map(read_json_lines, sys.argv[1:])
    texts = [f"{record['name']} {record['context']}" for record in mentions + pages]
    vectors = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit_transform(texts)
    cosines = (vectors[: len(mentions)] @ vectors[len(mentions) :].T).toarray()
    for mention, page_index in zip(mentions, cosines.argmax(axis=1), strict=True):
        print(mention["id"], pages[page_index]["id"], sep=",")


if __name__ == "__main__":
    main()
