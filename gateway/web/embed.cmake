# Writes the text file INPUT to OUTPUT as two C++ string literals: its ETag and its contents.
file(READ ${INPUT} text)
file(SHA1 ${INPUT} digest)
file(WRITE ${OUTPUT} "R\"(\"${digest}\")\", R\"embedded(${text})embedded\"\n")
