// One annotator's unsaved input in one study. localStorage keeps it across reloads and closed tabs.
// A draft is {item_key, question, value, revision}; `revision` identifies the answer that it edits.
export class DraftStore {
  constructor(studyId, annotator) {
    this.storageKey = JSON.stringify(["drafts", studyId, annotator]);
  }

  // Returns the drafts, the most recently edited first.
  list() {
    return JSON.parse(localStorage.getItem(this.storageKey)) ?? [];
  }

  listExcept(assignment) {
    return this.list().filter((draft) => !isSameAssignment(draft, assignment));
  }

  get(assignment) {
    return this.list().find((draft) => isSameAssignment(draft, assignment));
  }

  // Removes the draft instead if `value` equals the saved answer, or if both are empty.
  set(assignment, value, revision) {
    const { item_key, question, raw_input: savedValue } = assignment;
    if (JSON.stringify(value) === JSON.stringify(savedValue)) this.remove(assignment);
    else this.#write([{ item_key, question, value, revision }, ...this.listExcept(assignment)]);
  }

  remove(assignment) {
    this.#write(this.listExcept(assignment));
  }

  #write(drafts) {
    localStorage.setItem(this.storageKey, JSON.stringify(drafts));
  }
}

export function isSameAssignment(first, second) {
  return first.item_key === second?.item_key && first.question === second.question;
}
