// Makes an element's children like those of another, and touches only what differs. So charts are not drawn again, and
// the reader keeps her place. Text that she has selected is left as it is; the result says whether any such is outdated.
const SET_BY_SCRIPTS = ["style", "data-stacked"];

function patch(element, wanted) {
  const wantedNodes = [...wanted.childNodes];
  let isHeld = false;
  wantedNodes.forEach((wantedNode, index) => {
    const node = element.childNodes[index];
    if (!node) {
      element.append(wantedNode);
    } else if (node.nodeName !== wantedNode.nodeName) {
      node.replaceWith(wantedNode);
    } else if (node.nodeType === Node.ELEMENT_NODE) {
      patchAttributes(node, wantedNode);
      if (!node.dataset.chart && patch(node, wantedNode)) isHeld = true;
    } else if (node.data !== wantedNode.data) {
      if (isSelected(node)) isHeld = true;
      else node.data = wantedNode.data;
    }
  });
  while (element.childNodes.length > wantedNodes.length) element.lastChild.remove();
  return isHeld;
}

function patchAttributes(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !SET_BY_SCRIPTS.includes(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}
