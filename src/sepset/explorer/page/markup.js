// The static elements under the root. No text of a network is ever interpolated here.

export const MARKUP = `
<div id="frame">
  <header>
    <svg id="logo" aria-hidden="true" viewBox="0 0 24 24">
      <rect width="24" height="24" rx="6" fill="#1f66c1"/>
      <path d="M7 7.5 12 17 17 7.5" fill="none" stroke="#fff" stroke-width="1.6"/>
      <g fill="#fff"><circle cx="7" cy="7.5" r="3"/><circle cx="17" cy="7.5" r="3"/></g>
      <circle cx="12" cy="16.5" r="3.4" fill="#ffc04d"/>
    </svg>
    <h1></h1>
    <span id="summary" class="muted"></span>
    <div id="file-actions">
      <div id="click-mode" role="group" aria-label="What a click enters">
        <button id="observe" title="A click or a number is a finding">Observe</button>
        <button id="intervene" title="A click or a number sets the variable, and cuts the arcs into it">Intervene</button>
      </div>
      <button id="toggle-editing" aria-pressed="false">Edit</button>
      <button id="open-file">Open…</button>
      <button id="show-download">Download…</button>
      <input id="file" type="file" aria-label="Network file" hidden>
    </div>
    <div id="search"></div>
    <button id="theme" class="icon" aria-label="Switch between light and dark" title="Light or dark">◐</button>
    <button id="show-help" class="icon" aria-label="Help" title="Help (?)">?</button>
  </header>

  <main>
    <div id="toolbar" role="toolbar" aria-label="Editing" hidden>
      <button id="add-node">Add node</button>
      <button id="add-gaussian">Add Gaussian</button>
      <button id="add-decision">Add decision</button>
      <button id="add-utility">Add utility</button>
      <button id="delete-selection">Delete</button>
      <button id="undo" title="Undo (Ctrl Z)">Undo</button>
      <button id="redo" title="Redo (Ctrl Y)">Redo</button>
      <span class="muted">Drag a ⊕ to add an arc.</span>
      <button id="new-network">New network</button>
    </div>
    <div id="viewport">
      <div id="stage" tabindex="0" role="application" aria-label="The network. Arrow keys move between variables, and digits observe their states.">
        <canvas id="arcs"></canvas>
        <canvas id="highlighted-arcs"></canvas>
        <canvas id="thumbnails"></canvas>
        <div id="world"><svg id="active-path"><path/><circle r="8"/></svg><svg id="new-arc"><path/></svg></div>
        <p id="empty-hint" class="muted" hidden>Double-click to add a node, or open a file.</p>
      </div>
      <p id="progress" hidden>Computing the beliefs…</p>
      <div id="notice" role="status" hidden></div>
      <div id="legend">
        <span class="for-thumbnails"><i class="swatch changed"></i>the deeper, the more it moved</span>
        <span class="for-node-views"><i class="swatch belief"></i>belief, %</span>
        <span><i class="swatch finding"></i>finding</span>
        <span class="for-node-views"><i class="swatch prior"></i><span class="baseline-name"></span></span>
        <span class="for-node-views"><b class="up">▲</b><b class="down">▼</b> points from the <span class="baseline-name"></span></span>
      </div>
      <div id="zoom">
        <button id="zoom-out" class="icon" aria-label="Zoom out" title="Zoom out (−)">−</button>
        <button id="zoom-in" class="icon" aria-label="Zoom in" title="Zoom in (+)">+</button>
        <button id="fit" title="Show all (0)">Fit</button>
      </div>
    </div>
    <section id="timeline" aria-label="Over time" hidden></section>
    <section id="dock" aria-label="Table editor" hidden>
      <div id="dock-splitter" title="Drag to resize"></div>
      <div id="grid-heading" class="heading"></div>
      <div id="grid" class="parameter-table"></div>
    </section>
  </main>

  <aside>
    <div id="aside-splitter" title="Drag to resize"></div>
    <div id="evidence">
      <div id="error-banner" role="alert" hidden></div>
      <section id="findings" aria-label="Findings"></section>
    </div>
    <nav id="tabs" role="tablist"></nav>
    <p id="panel-progress" hidden>Computing…</p>
    <section id="panel" role="tabpanel"></section>
  </aside>

  <div id="live-region" aria-live="polite"></div>

  <dialog id="steps" aria-label="Worked steps">
    <form method="dialog">
      <h2>Worked steps</h2>
      <label>Rows per table
        <select name="rows"><option>32<option>250<option>2000</select>
      </label>
      <select name="method" aria-label="Method">
        <option value="elimination">Variable elimination</option>
        <option value="junction-tree">Junction tree</option>
        <option value="enumeration">Enumeration</option>
      </select>
      <button>Close</button>
    </form>
    <iframe sandbox="allow-same-origin" title="Worked steps"></iframe>
  </dialog>

  <dialog id="download" aria-label="Download">
    <form method="dialog"><h2>Download</h2><button>Close</button></form>
    <form class="fields">
      <label>Format <select name="format"></select></label>
      <label class="option"><input name="rename" type="checkbox">Replace the names that the format cannot hold</label>
      <p class="error" hidden></p>
      <div class="actions"><button class="primary">Save file</button></div>
    </form>
  </dialog>

  <dialog id="open-failure" aria-label="Open">
    <form method="dialog"><h2>The file was not opened</h2><button>Close</button></form>
    <form class="fields">
      <p class="error"></p>
      <label>Text encoding <input name="encoding" placeholder="such as cp1251 or gbk"></label>
      <div class="actions"><button>Try again</button></div>
    </form>
  </dialog>

  <dialog id="help" aria-label="Help">
    <form method="dialog"><h2>Mouse and keyboard</h2><button>Close</button></form>
    <dl>
      <dt>Click a state<dd>Observe it, or retract it
      <dt><kbd>Shift</kbd> and click<dd>It is one of several states
      <dt>Click a name<dd>Its table, and likelihood evidence
      <dt>Drag, scroll<dd>Pan, zoom
      <dt><kbd>/</kbd><dd>Search
      <dt><kbd>←</kbd> <kbd>↑</kbd> <kbd>↓</kbd> <kbd>→</kbd><dd>Select a nearby variable
      <dt><kbd>1</kbd> to <kbd>9</kbd><dd>Observe that state of it, or retract it
      <dt><kbd>Tab</kbd><dd>Go through its states
      <dt><kbd>Enter</kbd><dd>The same as a click on its name
      <dt><kbd>Delete</kbd><dd>Retract its finding
      <dt><kbd>I</kbd><dd>Switch between observing and intervening
      <dt><kbd>T</kbd><dd>Make it the target
      <dt><kbd>+</kbd> <kbd>−</kbd> <kbd>0</kbd><dd>Zoom in, zoom out, show all
      <dt>The browser's Back<dd>Undo a change of findings
      <dt>Drag a card<dd>While editing: move it
      <dt>Drag its ⊕ to a card<dd>While editing: add an arc
      <dt>Double-click, or <kbd>N</kbd><dd>While editing: add a node
      <dt><kbd>Delete</kbd><dd>While editing: delete the selected node or arc
      <dt><kbd>Ctrl</kbd> <kbd>Z</kbd>, <kbd>Ctrl</kbd> <kbd>Y</kbd><dd>Undo or redo an edit
    </dl>
  </dialog>
</div>`;
