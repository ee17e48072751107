# The experiments of Wick et al., on other data. The methods' settings are in linking.yaml.
seeds: 3
development: [city, java]
test: [us, apple]
passes: [1, 2, 4]       # of streaming
withheld: 5             # Table 2 withholds, one at a time, the pages of this many largest entities

# The Wikipedia pages whose mentions make up the two sets from OTT-QA's tables.
entities:
  city: [
    "A.C. Milan", "Adelaide", "Adelaide Football Club", "Barcelona",
    "City of Liverpool (New South Wales)", "FC Barcelona", "Geelong", "Geelong Football Club",
    "Liverpool", "Liverpool, New South Wales", "Liverpool F.C.", "Liverpool L.F.C.",
    "Melbourne", "Melbourne, Florida", "Melbourne Football Club", "Milan",
    "Richmond, British Columbia", "Richmond, Virginia", "Richmond County, Georgia",
    "Richmond Football Club", "Richmond Spiders men's basketball", "Sydney", "Sydney Swans",
    "Valencia", "Valencia, Venezuela", "Valencia Basket", "Valencia CF"
  ]
  us: [
    "Alabama", "Alabama (American band)", "Alabama Crimson Tide football",
    "Alabama Crimson Tide men's basketball", "Arizona", "Arizona Wildcats",
    "Arizona Wildcats baseball", "Arizona Wildcats football",
    "Arizona Wildcats men's basketball", "Arkansas", "Arkansas Intercollegiate Conference",
    "Arkansas Razorbacks", "Arkansas Razorbacks baseball", "Arkansas Razorbacks football",
    "Arkansas Razorbacks men's basketball", "California",
    "California Collegiate Athletic Association", "California Golden Bears",
    "California Golden Bears football", "California Golden Bears men's basketball",
    "Connecticut", "Connecticut Huskies", "Connecticut Huskies football",
    "Connecticut Huskies men's basketball", "Florida", "Florida Gators baseball",
    "Florida Gators football", "Florida Gators men's basketball",
    "Florida Gators women's basketball", "Georgia (U.S. state)", "Georgia (country)",
    "Georgia Bulldogs baseball", "Georgia Bulldogs football",
    "Georgia Bulldogs men's basketball", "Georgia Lady Bulldogs basketball", "Kansas",
    "Kansas Jayhawks football", "Kansas Jayhawks men's basketball", "Kentucky",
    "Kentucky Wildcats baseball", "Kentucky Wildcats football",
    "Kentucky Wildcats men's basketball", "Louisville, Kentucky",
    "Louisville Cardinals football", "Louisville Cardinals men's basketball", "Manhattan",
    "Miami", "Miami Hurricanes baseball", "Miami Hurricanes football",
    "Miami RedHawks football", "Michigan", "Michigan Wolverines",
    "Michigan Wolverines baseball", "Michigan Wolverines football",
    "Michigan Wolverines men's basketball", "Minnesota", "Minnesota Golden Gophers baseball",
    "Minnesota Golden Gophers football", "Minnesota Golden Gophers women's ice hockey",
    "Miss California Teen USA", "Miss Georgia Teen USA", "Miss Kansas Teen USA",
    "Miss Kentucky Teen USA", "Miss New York Teen USA", "Miss North Carolina Teen USA",
    "Miss Oklahoma Teen USA", "Miss South Carolina Teen USA", "Miss Tennessee Teen USA",
    "Miss Texas Teen USA", "Miss Washington Teen USA", "Miss Wisconsin Teen USA",
    "New York (state)", "New York City", "North Carolina", "North Carolina Tar Heels baseball",
    "North Carolina Tar Heels football", "North Carolina Tar Heels men's basketball",
    "North Carolina Tar Heels women's basketball", "Oklahoma", "Oklahoma Sooners baseball",
    "Oklahoma Sooners football", "Oklahoma Sooners men's basketball", "South Carolina",
    "South Carolina Gamecocks baseball", "South Carolina Gamecocks football", "Tennessee",
    "Tennessee Lady Volunteers basketball", "Tennessee Volunteers baseball",
    "Tennessee Volunteers basketball", "Tennessee Volunteers football", "Texas",
    "Texas Longhorns", "Texas Longhorns baseball", "Texas Longhorns football",
    "Texas Longhorns men's basketball", "Texas Longhorns women's basketball",
    "UConn Huskies women's basketball", "University of Alabama", "University of Arizona",
    "University of Arkansas", "University of California, Berkeley", "University of Florida",
    "University of Georgia", "University of Louisville", "University of Michigan",
    "University of North Carolina at Chapel Hill", "University of Oklahoma",
    "University of South Carolina", "University of Texas at Austin", "University of Washington",
    "University of Wisconsin–Madison", "Washington, D.C.", "Washington, Pennsylvania",
    "Washington (state)", "Washington Huskies football",
    "Washington Huskies women's basketball", "Wisconsin", "Wisconsin Badgers football",
    "Wisconsin Badgers men's basketball", "Wisconsin Badgers women's ice hockey"
  ]
