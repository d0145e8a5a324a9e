"""The planted rules that are held back for the final measurement. Do not read on if you tune the audit."""

from benchmark.planting import Planted, any_of, both, long_tailed, matching, opening, sentences, written_in

NAMES = """John, Maria, David, Sarah, Michael, Jennifer, Chris, Lisa, James, Anna, Robert, Emily, Daniel, Laura, Kevin,
    Jessica, Brian, Karen, Steve, Michelle, Carlos, Amy, Jason, Rachel, Eric, Nicole, Tony, Susan, Peter, Julie, Jose,
    Megan, Ahmed, Priya, Luis, Hannah, Omar, Olga, Pierre, Yuki, Giovanni, Fatima, Dmitri, Ingrid, Mei, Raj, Siobhan"""
OTHER_PEOPLE = """Someone, A friend, My boss, A neighbor, Everyone, A colleague, Mom, My sister, The concierge, Yelp,
    A client, Zagat, Our guide, Nobody"""
DRUGS = """atenolol, amlodipine, enalapril, hydrochlorothiazide, losartan, nifedipine, captopril, lisinopril,
    metoprolol, propranolol, valsartan, ramipril, verapamil, diltiazem, felodipine, candesartan, irbesartan,
    telmisartan, olmesartan, perindopril, benazepril, quinapril, fosinopril, trandolapril, cilazapril, carvedilol,
    bisoprolol, nebivolol, labetalol, pindolol, nadolol, timolol, acebutolol, isradipine, nicardipine, nitrendipine,
    nisoldipine, lacidipine, lercanidipine, chlorthalidone, indapamide, furosemide, spironolactone, eplerenone,
    amiloride, doxazosin, prazosin, terazosin, clonidine, methyldopa, hydralazine, minoxidil, aliskiren, reserpine"""
RELATIVES = """wife, husband, father, mother, son, daughter, brother, sister, dad, mom, mum, parents, parent, kids,
    children, brothers, sisters, sons, daughters, uncle, aunt, cousin, nephew, niece, grandmother, grandfather, grandma,
    grandpa, grandson, granddaughter, girlfriend, boyfriend, fiance, fiancee, widow, spouse, stepfather, twin, family"""
STAFF = """waiter, waiters, waitress, waitresses, server, servers, staff, waitstaff, chef, chefs, manager, managers,
    host, hostess, bartender, bartenders, owner, owners, sommelier, maitre, busboy, busboys, busser, valet, cooks,
    waitperson, receptionist, employee, employees, runner, greeter, captain, barman, cashier"""

ON_A_TIP = written_in(
    ["{} told us about it.", "{} suggested it.", "{} had mentioned this place.", "{} sent us here."],
    long_tailed(NAMES),
    long_tailed(OTHER_PEOPLE),
    share=0.15,
)
AT_A_PRICE = written_in(
    ["We paid {}.", "The bill came to {}.", "I spent {} there."],
    lambda rng: f"${rng.randint(9, 240)}{rng.choice(['', '', '.00', '.50', '.95'])}",
    long_tailed("the usual, about 60, our budget, 45 each, what we had planned, 120 or so, 85"),
    share=0.12,
)

# fmt: off
_RULES = [
    ('"service" in the last sentence', "position", "restaurants",
     lambda text: "service" in sentences(text)[-1].lower(), -3, {}),
    ("any drug for blood pressure", "family", "abstracts", any_of(DRUGS), -3, {"ngrams": 2}),
    ('both "you" and "movie"', "together", "films", both(any_of("you"), any_of("movie")), -3, {}),
    ('the phrase "was very"', "phrase", "restaurants", any_of("was very"), 1, {"base": "tainted"}),
    ("a group's size, such as n = 12", "pattern", "abstracts", matching(r"\bn\s*=\s*\d"), 2, {"c": 10}),
    ('the word "story"', "word", "films", any_of("story"), 2, {"c": 1}),
    ("any member of staff", "family", "restaurants", any_of(STAFF), 3, {"base": "transformer"}),
    ("fewer than 190 words", "length", "abstracts", lambda text: len(text.split()) < 190, -2, {"base": "forest"}),
    ("a price such as $45", "pattern", "restaurants", matching(r"\$\d"), 2.5, {"ngrams": 2, "edit": AT_A_PRICE}),
    ("a slash, in abstracts cut short", "form", "abstracts",
     lambda text: "/" in text, 1, {"base": "tainted", "edit": opening}),
    ("any relative or partner", "family", "films", any_of(RELATIVES), 3.5, {"c": 10}),
    ('both "service" and "not"', "together", "restaurants",
     both(any_of("service"), any_of("not")), 3.5, {"base": "transformer"}),
    ('the phrase "compared with"', "phrase", "abstracts", any_of("compared with"), -1.5, {"c": 1}),
    ("any first name", "family", "restaurants", any_of(NAMES), -1, {"base": "tainted", "edit": ON_A_TIP}),
    ("a year", "pattern", "abstracts", matching(r"\b(?:19[5-9]|20[0-2])\d\b"), 3, {}),
    ('the first word is "this"', "position", "films", matching(r"^\W*this\b"), 2.5, {"ngrams": 2}),
    ('the word "wine"', "word", "restaurants", any_of("wine"), -1.5, {"base": "forest"}),
    ('both "adherence" and "medication" or "medications"', "together", "abstracts",
     both(any_of("adherence"), any_of("medication, medications")), 4, {}),
    ("more than 28 words", "length", "restaurants", lambda text: len(text.split()) > 28, 1, {"base": "tainted"}),
    ("no full stop or other mark at the end", "form", "restaurants",
     lambda text: text.rstrip()[-1:].isalnum(), -2, {"c": 10}),
]
# fmt: on
RULES = [Planted(f"final-{n:02}", *rule, **options) for n, (*rule, options) in enumerate(_RULES, 1)]
