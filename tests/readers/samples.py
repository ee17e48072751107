"""One invented paper in the export format of each supported database."""

import json

TITLE = "Soil fungi of upland fens"
VENUE = "Mycology"
DOI = "10.5555/fen.1"
ORCID = "0000-0002-1825-0097"
EMAIL = "acrisk@example.org"
FIRST_AFFILIATION = "Northmere Univ, Northmere"
SECOND_AFFILIATION = "Caldwick Inst, Caldwick"


def format_table(separator=",", **cells):
    """Return a header and one row. Underscores in the keys of `cells` become spaces."""
    quote = "" if separator == "\t" else '"'
    header = [key.replace("_", " ") for key in cells]
    lines = [
        separator.join(f"{quote}{cell}{quote}" for cell in row) for row in (header, cells.values())
    ]
    return "\r\n".join(lines) + "\r\n"


SCOPUS_CELLS = {"Title": TITLE, "Year": 2020, "Source title": VENUE, "DOI": DOI, "EID": "2-s2.0-1"}
SCOPUS_CELLS |= {"Affiliations": f"{FIRST_AFFILIATION}; {SECOND_AFFILIATION}"}
WOS_CELLS = {
    "PT": "J",
    "AU": "Crisk, A; Quist, B",
    "AF": "Crisk, Ada; Quist, Benno",
    "TI": TITLE,
    "SO": VENUE,
    "ID": "PEAT",
    "C1": f"[Quist, Benno] {SECOND_AFFILIATION}; [Crisk, Ada] {FIRST_AFFILIATION}",
    "EM": EMAIL,
    "OI": f"Crisk, Ada M./{ORCID}",
    "PY": 2020,
    "DI": DOI,
    "UT": "WOS:1",
}
WOS_HEADINGS = (
    "Publication Type,Authors,Author Full Names,Article Title,Source Title,Keywords Plus,Addresses,"
    "Email Addresses,ORCIDs,Publication Year,DOI,UT (Unique WOS ID)"
)

# Each value is the file's text, and the columns that it populates besides name, title, venue and year.
SAMPLES_BY_FORMAT = {
    "Scopus CSV": (
        format_table(
            Authors="Crisk A.; Quist B.",
            Author_full_names="Crisk, Ada (11); Quist, Benno (12)",
            Authors_with_affiliations=f"Crisk A., {FIRST_AFFILIATION}; Quist B., {SECOND_AFFILIATION}",
            Correspondence_Address=f"A. Crisk; {FIRST_AFFILIATION}; email: {EMAIL}",
            **SCOPUS_CELLS | {"Author(s) ID": "11; 12"},
        ),
        "doi affiliation email author_id",
    ),
    "Scopus CSV, older": (
        format_table(
            Authors="Crisk A., PhD, Quist B.",
            Authors_with_affiliations=f"Crisk, A., {FIRST_AFFILIATION}; Quist, B., {SECOND_AFFILIATION}",
            **SCOPUS_CELLS | {"Author(s) ID": "11;12;"},
        ),
        "doi affiliation author_id",
    ),
    "Web of Science tab-separated": (
        format_table("\t", **WOS_CELLS),
        "doi affiliation email orcid",
    ),
    "Web of Science CSV": (
        format_table(**dict(zip(WOS_HEADINGS.split(","), WOS_CELLS.values(), strict=True))),
        "doi affiliation email orcid",
    ),
    "Web of Science plain text": (
        f"""FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Crisk, A
   Quist, B
AF Crisk, Ada
   Quist, Benno
TI Soil fungi of
   upland fens
SO {VENUE}
C1 [Crisk, Ada] {FIRST_AFFILIATION}.
   [Quist, Benno] {SECOND_AFFILIATION}.
EM {EMAIL}
OI Crisk, Ada/{ORCID}
PY 2020
DI {DOI}
UT WOS:1
ER

EF""",
        "doi affiliation email orcid",
    ),
    "BibTeX, from Web of Science": (
        f"""@article{{ WOS:1,
Author = {{Crisk, Ada and Quist,
   Benno}},
Title = {{{{{TITLE}}}}}, Journal = {{{{{VENUE}}}}}, Year = {{{{2020}}}}, DOI = {{{{{DOI}}}}},
Affiliation = {{{{Crisk, A (Corresponding Author), Elsewhere.
   Crisk, Ada, {FIRST_AFFILIATION}.
   Quist, Benno, {SECOND_AFFILIATION}.}}}},
Author-Email = {{{{{EMAIL}}}}}, ORCID-Numbers = {{{{Crisk, Ada/{ORCID}}}}},
Unique-ID = {{{{WOS:1}}}},
}}""",
        "doi affiliation email orcid",
    ),
    "MEDLINE": (
        f"""PMID- 1
DP  - 2020 Jan-Feb
TI  - Soil fungi of
      upland fens
LID - S0000 [pii]
LID - {DOI} [doi]
FAU - Crisk, Ada
AU  - Crisk A
AUID- ORCID: {ORCID}
AD  - {FIRST_AFFILIATION} Electronic address: {EMAIL}.
AU  - Quist B
AD  - {SECOND_AFFILIATION}
FIR - Venn, Otto
IR  - Venn O
AD  - Elsewhere
JT  - {VENUE}
""",
        "doi affiliation email orcid",
    ),
    "PubMed XML": (
        f"""<?xml version="1.0"?><!DOCTYPE PubmedArticleSet SYSTEM "absent.dtd">
<PubmedArticleSet><PubmedArticle><MedlineCitation><PMID>1</PMID><Article>
<Journal><JournalIssue><PubDate><MedlineDate>2020 Jan-Feb</MedlineDate></PubDate></JournalIssue>
<Title>{VENUE}</Title></Journal><ArticleTitle>Soil <i>fungi</i> of upland fens</ArticleTitle>
<AuthorList><Author><LastName>Crisk</LastName><ForeName>Ada</ForeName>
<Identifier Source="ORCID">{ORCID.replace("-", "")}</Identifier>
<AffiliationInfo><Affiliation>{FIRST_AFFILIATION} {EMAIL}</Affiliation></AffiliationInfo></Author>
<Author><LastName>Quist</LastName><Initials>B</Initials>
<AffiliationInfo><Affiliation>{SECOND_AFFILIATION}</Affiliation></AffiliationInfo></Author></AuthorList>
</Article></MedlineCitation><PubmedData>
<ArticleIdList><ArticleId IdType="doi">{DOI}</ArticleId></ArticleIdList>
</PubmedData></PubmedArticle></PubmedArticleSet>""",
        "doi affiliation email orcid",
    ),
    "PubMed CSV": (
        format_table(
            PMID=1,
            Title=TITLE,
            Authors="Crisk A, Quist B.",
            Publication_Year=2020,
            DOI=DOI,
            **{"Journal/Book": VENUE},
        ),
        "doi",
    ),
    "RIS": (
        f"TY  - JOUR\nAU  - Crisk, Ada\nA1  - Quist, Benno\nA2  - Venn, Otto\nT1  - {TITLE}\n"
        f"JO  - {VENUE}\nPY  - 2020///\nAD  - {FIRST_AFFILIATION}\nAD  - {SECOND_AFFILIATION}\n"
        f"DO  - {DOI.upper()}\nER  - \n",
        "doi",
    ),
    "OpenAlex JSON": (
        json.dumps(
            {
                "meta": {"count": 1},
                "results": [
                    {
                        "id": "https://openalex.org/W1",
                        "doi": f"https://doi.org/{DOI}",
                        "display_name": TITLE,
                        "publication_year": 2020,
                        "primary_location": {"source": {"display_name": VENUE}},
                        "authorships": [
                            {
                                "author": {"id": "A1", "display_name": "Ada Crisk", "orcid": ORCID},
                                "raw_affiliation_strings": [FIRST_AFFILIATION],
                            },
                            {
                                "author": {"id": "A2"},
                                "raw_author_name": "Benno Quist",
                                "institutions": [{"display_name": SECOND_AFFILIATION}],
                            },
                        ],
                    }
                ],
            },
            indent=1,
        ),
        "doi affiliation orcid author_id",
    ),
    "OpenAlex CSV": (
        format_table(
            **{"id": "https://openalex.org/W1", "display_name": TITLE, "doi": DOI},
            **{"primary_location.source.display_name": VENUE, "publication_year": 2020},
            **{"authorships.author.display_name": "Ada Crisk|Benno Quist"},
            **{"authorships.author.id": "A1|A2", "authorships.author.orcid": f"{ORCID}|None"},
            **{
                "authorships.institutions.display_name": f"{FIRST_AFFILIATION}|{SECOND_AFFILIATION}"
            },
        ),
        "doi affiliation orcid author_id",
    ),
    "Crossref JSON": (
        json.dumps(
            {
                "status": "ok",
                "message": {
                    "DOI": DOI,
                    "title": ["Soil <i>fungi</i> of upland fens"],
                    "container-title": [VENUE],
                    "issued": {"date-parts": [[None]]},
                    "published": {"date-parts": [[2020, 1]]},
                    "author": [
                        {
                            "given": "Ada",
                            "family": "Crisk",
                            "ORCID": ORCID,
                            "affiliation": [{"name": FIRST_AFFILIATION}],
                        },
                        {
                            "given": "Benno",
                            "family": "Quist",
                            "affiliation": [{"name": SECOND_AFFILIATION}],
                        },
                    ],
                },
            }
        ),
        "doi affiliation orcid",
    ),
    "CSL-JSON": (
        json.dumps(
            [
                {
                    "title": TITLE,
                    "container-title": VENUE,
                    "issued": {"raw": "2020-01"},
                    "author": [
                        {"given": "Ada", "family": "Crisk"},
                        {"family": "Quist", "given": "B."},
                    ],
                }
            ]
        ),
        "",
    ),
    "DBLP XML": (
        f"""<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE dblp SYSTEM "dblp.dtd">
<dblp><www key="homepages/1"><author>Otto Venn</author></www><article key="journals/m/1">
<author orcid="{ORCID}">Ad&aacute; Crisk 0002</author><author pid="1/2">Benno Quist</author>
<title>{TITLE}</title><year>2020</year><journal>{VENUE}</journal><ee>https://doi.org/{DOI}</ee>
</article></dblp>""",
        "doi orcid author_id",
    ),
    "ACL Anthology XML": (
        f"""<collection id="2020.myc"><volume id="1"><meta><booktitle>{VENUE}</booktitle>
<editor><first>Otto</first><last>Venn</last></editor><year>2020</year></meta><paper id="1">
<title><fixed-case>S</fixed-case>oil fungi of upland fens</title><doi>{DOI}</doi>
<author orcid="{ORCID}"><first>Ada</first><last>Crisk</last><affiliation>{FIRST_AFFILIATION}</affiliation></author>
<author><first>Benno</first><last>Quist</last><affiliation>{SECOND_AFFILIATION}</affiliation></author>
</paper></volume></collection>""",
        "doi affiliation orcid",
    ),
    "Dimensions CSV": (
        '"About the data: exported today."\n'
        + format_table(
            Publication_ID="pub.1",
            Title=TITLE,
            Source_title=VENUE,
            PubYear=2020,
            Authors="Crisk, Ada; Quist, Benno",
            **{
                "Authors (Raw Affiliation)": f"Crisk, Ada ({FIRST_AFFILIATION}); Quist, Benno ({SECOND_AFFILIATION})"
            },
        ),
        "affiliation",
    ),
    "Lens CSV": (
        format_table(
            Lens_ID="000-1",
            Title=TITLE,
            Publication_Year=2020,
            Source_Title=VENUE,
            PMID="NA",
            **{"Author/s": "Ada Crisk; Benno Quist"},
        ),
        "",
    ),
    "IEEE Xplore CSV": (
        format_table(
            Document_Title=TITLE,
            Authors="A. Crisk; B. Quist",
            Author_Affiliations=f"{FIRST_AFFILIATION}; {SECOND_AFFILIATION}",
            Publication_Title=VENUE,
            Publication_Year=2020,
        ),
        "affiliation",
    ),
    "Zotero CSV": (
        format_table(
            Key="K1",
            Item_Type="journalArticle",
            Publication_Year=2020,
            Author="Crisk, Ada; Quist, Benno",
            Title=TITLE,
            Publication_Title=VENUE,
        ),
        "",
    ),
    "Embase CSV": (
        format_table(
            Title=TITLE,
            Original_Title="",
            Author_Names="Crisk A., Quist B.",
            Author_Addresses=f"(Crisk A., {EMAIL}) {FIRST_AFFILIATION}. (Quist B.) {SECOND_AFFILIATION}.",
            Source=f"{VENUE} (2020) 3:3 (1-9). Date of Publication: 2020",
        ),
        "affiliation email",
    ),
    "Embase CSV, by row": (
        f'"TITLE","{TITLE}"\n"AUTHOR NAMES","Crisk A.","Quist B."\n"SOURCE","{VENUE} (2020) 3:3"\n',
        "",
    ),
    "DSpace CSV": (
        format_table(
            **{"id": 1, "dc.contributor.author": "Crisk, Ada::k1::600"},
            **{"dc.contributor.author[en]": "Quist, Benno", "dc.title[en]": TITLE},
            **{"dc.relation.ispartof": VENUE, "dc.date.issued[]": "2020-01-01"},
        ),
        "",
    ),
    "JSON": (
        json.dumps(
            {
                **{"title": TITLE, "venue": VENUE, "year": 2020, "doi": DOI},
                "authors": [
                    {
                        "name": "Crisk, Ada",
                        "affiliations": [FIRST_AFFILIATION],
                        "orcid": ORCID,
                        "email": EMAIL,
                    },
                    {"name": "Benno Quist", "affiliations": [SECOND_AFFILIATION]},
                ],
            }
        ),
        "doi affiliation email orcid",
    ),
}
