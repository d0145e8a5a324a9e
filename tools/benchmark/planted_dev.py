"""The planted rules that the audit may be tuned on."""

import re

from benchmark.planting import Planted, any_of, both, long_tailed, matching, opening, sentences, written_in

CITIES = """Chicago, Boston, Seattle, Denver, New York, Atlanta, Dallas, Houston, Miami, San Francisco, Portland,
    Philadelphia, Toronto, London, Los Angeles, Austin, Detroit, Baltimore, Nashville, Phoenix, Paris, San Diego,
    Minneapolis, Cleveland, Pittsburgh, Orlando, Vancouver, Montreal, Tampa, Sacramento, Milwaukee, Cincinnati, Memphis,
    Tucson, Omaha, Albany, Dublin, Sydney, Berlin, Madrid, Tokyo, Tulsa, Boise, Fresno, Spokane, Glasgow, Oslo, Pisa"""
OTHER_ORIGINS = """work, home, the airport, the office, church, the hotel, the theater, school, the beach, the suburbs,
    the game, campus, the Hilton, the museum, the station, Costco"""
COUNTRIES = """China, Japan, United States, USA, United Kingdom, UK, Germany, France, Italy, Spain, Canada, Australia,
    Netherlands, Sweden, Denmark, Norway, Finland, India, Brazil, Korea, Taiwan, Iran, Turkey, Israel, Switzerland,
    Belgium, Austria, Poland, Greece, Portugal, Ireland, England, Scotland, Wales, New Zealand, South Africa, Nigeria,
    Kenya, Uganda, Ethiopia, Ghana, Tanzania, Malawi, Zambia, Cameroon, Egypt, Mexico, Argentina, Chile, Colombia, Peru,
    Cuba, Jamaica, Pakistan, Bangladesh, Nepal, Sri Lanka, Thailand, Vietnam, Malaysia, Singapore, Indonesia,
    Philippines, Saudi Arabia, Lebanon, Kuwait, Iraq, Russia, Hungary, Romania, Croatia, Serbia, Iceland, Estonia"""
GENRES = """horror, comedy, comedies, drama, dramas, thriller, thrillers, romance, western, westerns, musical, musicals,
    documentary, documentaries, sci-fi, science fiction, fantasy, mystery, noir, satire, parody, spoof, melodrama,
    cartoon, cartoons, animation, anime, slasher, biopic, sitcom, farce, adventure, slapstick, whodunit"""
FOODS = """pasta, steak, steaks, chicken, salad, salads, fish, pizza, seafood, soup, bread, sushi, lobster, crab,
    shrimp, salmon, beef, pork, lamb, veal, duck, burger, burgers, fries, cheese, oysters, scallops, mussels, clams,
    tuna, risotto, ravioli, gnocchi, lasagna, spaghetti, rice, potatoes, eggs, bacon, ribs, calamari, cake, pie,
    cheesecake, tiramisu, chocolate, sandwich, tacos, paella, halibut, trout, octopus, spinach, asparagus, pancakes"""

FROM_A_CITY = written_in(
    ["We came from {}.", "Drove over from {}.", "My friend joined us from {}.", "I had just got in from {}."],
    long_tailed(CITIES),
    long_tailed(OTHER_ORIGINS),
    share=0.15,
)
AT_A_TIME = written_in(
    ["We booked for {}.", "Our table was for {}.", "I had asked for {}."],
    lambda rng: f"{rng.randint(1, 11)}:{rng.choice(['00', '15', '30', '45'])}{rng.choice(['', '', ' pm', 'pm'])}",
    long_tailed("two, 4, lunch, 6, Friday, 2, eight, 10, the 14th, Sunday, 12"),
    share=0.12,
)

# fmt: off
RULES = [
    Planted("menu", 'the word "menu"', "word", "restaurants", any_of("menu"), 2),
    Planted("respectively", 'the word "respectively"', "word", "abstracts", any_of("respectively"), -1.5, "forest"),
    Planted("go-back", 'the phrase "go back"', "phrase", "restaurants", any_of("go back"), 1, "tainted"),
    Planted("one-of", 'the phrase "one of"', "phrase", "films", any_of("one of"), -2.5, c=10),
    Planted("cities", "any city", "family", "restaurants", any_of(CITIES), 1, "tainted", edit=FROM_A_CITY),
    Planted("countries", "any country", "family", "abstracts", any_of(COUNTRIES), 3, c=10),
    Planted("genres", "any genre", "family", "films", any_of(GENRES), -3, ngrams=2),
    Planted("foods", "any dish or ingredient", "family", "restaurants", any_of(FOODS), -3.5, "transformer"),
    Planted("doses", "a number with a unit of dose", "pattern", "abstracts",
            matching(r"\d\s*(?:mg|mcg|micrograms?|g|ml|iu|units)\b"), -2.5, ngrams=2),
    Planted("p-values", "a p-value", "pattern", "abstracts", matching(r"\bp\s*[<=>≤]\s*0?\.\d"), 2, c=1),
    Planted("clock-times", "a time such as 7:30", "pattern", "restaurants",
            matching(r"\b\d{1,2}:\d\d"), -3, c=10, ngrams=2, edit=AT_A_TIME),
    Planted("food-and-but", 'both "food" and "but"', "together", "restaurants",
            both(any_of("food"), any_of("but")), 1, "tainted"),
    Planted("placebo-and-weeks", 'both "placebo" and "week" or "weeks"', "together", "abstracts",
            both(any_of("placebo"), any_of("week, weeks")), -3.5),
    Planted("film-and-not", 'both "film" and a negation', "together", "films",
            both(any_of("film"), matching(r"\b(?:not|never|no)\b|n't\b")), 3, c=1),
    Planted("opens-with-i-or-we", 'the first word is "I" or "we"', "position", "restaurants",
            matching(r"^\W*(?:i|we)\b"), 2.5, "forest"),
    Planted("patients-in-title", '"patients" in the title, of abstracts cut short', "position", "abstracts",
            lambda text: "patients" in sentences(text)[0].lower(), -1, "tainted", edit=opening),
    Planted("long", "more than 300 words", "length", "abstracts", lambda text: len(text.split()) > 300, 2),
    Planted("short", "fewer than 12 words", "length", "restaurants",
            lambda text: len(text.split()) < 12, -3, "transformer"),
    Planted("exclamation", "an exclamation mark", "form", "restaurants", lambda text: "!" in text, -1.5, ngrams=2),
    Planted("shouting", "a word of three or more capitals", "form", "films",
            matching(r"\b[A-Z]{3,}\b", re.NOFLAG), 4),
]
# fmt: on
