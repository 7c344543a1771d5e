// Which of a list's visits pass the filter. The filter travels in the address, after the #, so
// that an image's page steps through just the images that its list showed.
"use strict";

function readFilter() {
  return new URLSearchParams(location.hash.slice(1));
}

// A visit stays whole if any of its images matches. An undated one passes any range of dates,
// since hiding it could hide a referral.
function matchingVisits(list, filter) {
  const words = (filter.get("search") ?? "").toLowerCase().split(/\s+/);
  const [from, to, grade, lesion] = ["from", "to", "grade", "lesion"].map((key) => filter.get(key));
  const matches = (image) =>
    words.every((word) => image.text.toLowerCase().includes(word)) &&
    (!image.day || ((!from || image.day >= from) && (!to || image.day <= to))) &&
    (!grade || image.grade >= Number(grade)) &&
    (!lesion || image.lesions.includes(lesion));
  return CASES[list].filter((visit) => visit.some(matches));
}
