// Scores pairs.json with SPICE's Java classes, and writes each pair's F-score to scores.txt.
//
// SPICE's main program parses every occurrence of a caption, and runs a named-entity tagger
// whose output is unused. This script skips both, and gives the same scores.
// If an edit changes the scores, increment CACHE_VERSION in cache.py.

var spice = Packages.edu.anu.spice;

function makeAccessible(member) {
  member.setAccessible(true);
  return member;
}

function getField(object, name) {
  return makeAccessible(object.getClass().getDeclaredField(name));
}

var input = JSON.parse(readFile("pairs.json", "UTF-8"));

var parser = new spice.SpiceParser(null, 1, true);
var synonyms = getField(parser, "synonyms").get(parser);
var annotator = getField(parser, "annotator").get(parser);
var properties = new java.util.Properties();
properties.setProperty("annotators", "tokenize,ssplit,parse,lemma");
var pipeline = new Packages.edu.stanford.nlp.pipeline.StanfordCoreNLP(properties);
getField(annotator, "pipeline").set(annotator, pipeline);

var generateTuples = parser.getClass().getDeclaredMethod("generateTuples", java.util.List);
var allCaptions = new java.util.ArrayList(input.captions);
var tuples = makeAccessible(generateTuples).invoke(parser, allCaptions);

function buildTupleSet(captions) {
  var scene = new spice.SceneGraph(synonyms, true);
  captions.forEach(function (caption) {
    tuples.get(caption).toArray().forEach(function (tuple) {
      scene.addTuple(tuple);
    });
  });
  return new spice.TupleSet(scene);
}

var scores = new java.io.PrintWriter("scores.txt");
input.pairs.forEach(function (pair) {
  var candidate = buildTupleSet([pair[0]]);
  scores.println(new spice.Evaluation(candidate, buildTupleSet(pair[1]), false, true).f);
});
scores.close();
