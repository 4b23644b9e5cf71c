-- One statement on each line.
CREATE TEMPORARY VIEW emp AS SELECT * FROM VALUES (1, 'Ada', 10, 5000.00, DATE'2019-03-01', array('x', 'y')), (2, 'Bo', 10, 4000.50, DATE'2020-07-15', array('y')), (3, 'Cy', 20, 4000.50, DATE'2020-01-31', array()), (4, 'Di', NULL, 3000.00, DATE'2022-11-30', NULL), (5, 'Ed', 20, NULL, DATE'2021-05-05', array(NULL, 'z')), (6, 'Flo', 40, 6100.25, NULL, array('x')) AS t(id, Name, dept, pay, hired, tags)
CREATE TEMPORARY VIEW dept AS SELECT * FROM VALUES (10, 'eng'), (20, 'ops'), (30, 'law'), (NULL, 'none') AS t(dept, title)
CREATE TEMPORARY VIEW nums AS SELECT * FROM VALUES (1, 0, 0D), (1, 2, -0D), (2, 3, double('NaN')), (NULL, 6, 1.5D), (2, NULL, NULL), (1, 2, double('NaN')) AS t(a, b, d)
